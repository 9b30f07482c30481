from ousast.fix.writer import JOBS as JOBS  # TEMPORARY
from ousast.fix.writer import FixResult as FixResult  # TEMPORARY
from ousast.fix.writer import write_fix as write_fix  # TEMPORARY
