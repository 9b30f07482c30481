from ousast.report.summary import verdict as verdict  # TEMPORARY
