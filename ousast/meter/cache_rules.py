from ousast.meter.cache import rules_for as rules_for  # TEMPORARY
