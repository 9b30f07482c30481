from ousast.agents.toolbox import opening as opening  # TEMPORARY
