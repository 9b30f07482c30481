from ousast.source.overview import listing  # TEMPORARY

__all__ = ["listing"]  # TEMPORARY
from ousast.source.index import Index as WholeSurvey  # TEMPORARY

__all__ += ["WholeSurvey"]  # TEMPORARY
