from ousast.models.conversation_size import count_opening as count_opening  # TEMPORARY
from ousast.models.conversation_size import meter_key as meter_key  # TEMPORARY
