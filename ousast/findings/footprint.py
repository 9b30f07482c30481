from ousast.findings.mending import Footprint as Footprint  # TEMPORARY
from ousast.findings.mending import footprint_of as footprint_of  # TEMPORARY
