from ousast.formats import remembered as remembered  # TEMPORARY
