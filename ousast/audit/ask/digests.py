from ousast.audit.ask.deciding import named_findings  # TEMPORARY

named_items = named_findings  # TEMPORARY
