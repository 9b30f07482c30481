from ousast.learn.store import Store  # TEMPORARY
from ousast.models.client import Client  # TEMPORARY
from ousast.models.ledger import Ledger  # TEMPORARY
from ousast.models.replay import CacheSource  # TEMPORARY
from ousast.models.responses import Responses  # TEMPORARY
from ousast.models.routing import Routes  # TEMPORARY


def CachedClient(routes: Routes, ledger: Ledger, responses: Responses, store: Store) -> Client:  # noqa: N802 TEMPORARY
    source = CacheSource(responses, lambda request: past.outcome if (past := store.past_cost(request)) else None)
    return Client(routes, ledger, source, print)
