from ousast.runs.attribution import Row as Row  # TEMPORARY
from ousast.runs.attribution import past_launches as past_launches  # TEMPORARY
