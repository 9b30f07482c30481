from ousast.audit.ask.deciding import named_items as named_items  # TEMPORARY
