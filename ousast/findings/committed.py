from ousast.findings.decisions import all_dismissals as all_dismissals  # TEMPORARY
from ousast.findings.decisions import committed_decisions as committed_decisions  # TEMPORARY
