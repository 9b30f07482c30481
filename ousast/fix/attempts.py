from ousast.fix.writer import AttemptResult as AttemptResult  # TEMPORARY
from ousast.fix.writer import Attempts as Attempts  # TEMPORARY
