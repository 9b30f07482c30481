from ousast.weaknesses import harm as harm  # TEMPORARY
