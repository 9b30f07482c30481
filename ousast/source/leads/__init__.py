"""The free first rung of a review: places where outside input may do harm, the most promising first."""

from ousast.source.leads.candidate import FAMILIES, Candidate, Family
from ousast.source.leads.sarif import read_sarif
from ousast.source.leads.search import candidates

__all__ = ["FAMILIES", "Candidate", "Family", "candidates", "read_sarif"]
