from ousast.models.client import Client  # TEMPORARY

LiveClient = Client  # TEMPORARY
