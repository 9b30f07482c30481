from ousast.models.meter_files import load_meter as load_meter  # TEMPORARY
from ousast.models.meter_files import merge_meter as merge_meter  # TEMPORARY
from ousast.models.meter_files import meter_in as meter_in  # TEMPORARY
from ousast.models.meter_files import save_meter as save_meter  # TEMPORARY
