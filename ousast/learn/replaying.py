"""A client that answers from what has been paid for, and has no way to reach a provider."""

from ousast.learn.store import Store
from ousast.models.conversation import Conversation, Finish, Reply
from ousast.models.failures import ReplayMiss
from ousast.models.launch import Client, Launch, Ticket
from ousast.models.ledger import Ledger
from ousast.models.responses import Responses, request_key
from ousast.models.routing import Routes


class CachedLaunch(Launch):
    def __init__(self, ticket: Ticket, responses: Responses, store: Store) -> None:
        super().__init__(ticket)
        self._responses = responses
        self._store = store

    def _reply_to(self, conversation: Conversation) -> Reply:
        request = request_key(self.ticket.model, conversation, self.record.sample)
        reply = self._responses.get(request) or self._unkept(request)
        if reply is None:
            raise ReplayMiss(
                f"The replay missed: a question has no cached reply from `{self.ticket.model.name}`. It was never"
                " asked, or the examples, the settings or ousast's prompts have changed. No model was called."
            )
        self.record.reused_calls += 1
        return reply

    def _unkept(self, request: str) -> Reply | None:
        """The cache holds no refusal and no reply that was cut off, but their receipts tell of them."""
        receipt = self._store.receipt(request)
        if receipt and receipt.outcome in (Finish.REFUSED, Finish.CUT_OFF):
            return Reply("", (), Finish(receipt.outcome))
        return None


class CachedClient(Client[CachedLaunch]):
    def __init__(self, routes: Routes, ledger: Ledger, responses: Responses, store: Store) -> None:
        super().__init__(routes, ledger)
        self._responses = responses
        self._store = store

    def _begin(self, ticket: Ticket) -> CachedLaunch:
        return CachedLaunch(ticket, self._responses, self._store)
