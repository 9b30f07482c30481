from ousast.fix.checks import Bug  # TEMPORARY

Finding = Bug  # TEMPORARY
