from ousast.audit.ask.questions import run_questions as run_questions  # TEMPORARY
from ousast.runs.model_run import Receipt as Receipt  # TEMPORARY
