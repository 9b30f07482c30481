from ousast.models.meter_files import base_counter as base_counter  # TEMPORARY
