from ousast.agents.backends.stream import CliBill as CliBill  # TEMPORARY
