from ousast.models.billing import Rates as Rates  # TEMPORARY
from ousast.models.billing import bill_for as bill_for  # TEMPORARY
