from ousast.meter.families import ModelKey as ModelKey  # TEMPORARY
