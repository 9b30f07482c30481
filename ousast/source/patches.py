from ousast.source.history import show_patch as show_patch  # TEMPORARY
