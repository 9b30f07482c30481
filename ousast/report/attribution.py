from ousast.report.table import attribution_text  # TEMPORARY

render = attribution_text  # TEMPORARY
