from ousast.models.billing import Ceiling as Ceiling  # TEMPORARY
