from ousast.learn.runs import Learning as Learning  # TEMPORARY
from ousast.learn.runs import LearningResult as LearningResult  # TEMPORARY
