from ousast.runs.limits import Stopper as Stopper  # TEMPORARY
