from ousast.audit.ask.questions import DEFAULT_USD as DEFAULT_USD  # TEMPORARY
from ousast.audit.ask.questions import BulkReading as BulkReading  # TEMPORARY
from ousast.audit.ask.questions import reading_routes as reading_routes  # TEMPORARY
