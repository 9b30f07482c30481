from ousast.models.client import Client as Client  # TEMPORARY
from ousast.models.client import Launch as Launch  # TEMPORARY
from ousast.models.client import LaunchKind  # TEMPORARY

Kind = LaunchKind  # TEMPORARY
