from ousast.models.ledger import append as append  # TEMPORARY
from ousast.models.ledger import drop_torn_line as drop_torn_line  # TEMPORARY
