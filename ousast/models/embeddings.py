from ousast.models.api_source import embed as embed  # TEMPORARY
