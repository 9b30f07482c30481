"""What every client that spends has in common: a budget, pauses and retries, the cache and the recording."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from ousast.errors import Cancelled, OusastError
from ousast.models.budget import Budget
from ousast.models.conversation import Conversation, Finish, Reply
from ousast.models.failures import Busy, PassingFailure
from ousast.models.launch import Client, L, Launch, Ticket
from ousast.models.ledger import Ledger
from ousast.models.model import Model
from ousast.models.pacing import Pacer
from ousast.models.replay import Recording
from ousast.models.responses import Responses, request_key
from ousast.models.routing import Routes

ATTEMPTS = 6
PAID_ATTEMPTS = 2


class CallAttempt(NamedTuple):
    result: Reply | OusastError
    free: bool
    """Whether it provably cost nothing."""


class LiveClient(Client[L]):
    def __init__(
        self, routes: Routes, ledger: Ledger, responses: Responses, recording: Recording, say: Callable[[str], None]
    ) -> None:
        super().__init__(routes, ledger)
        self.responses = responses
        self.recording = recording
        self.say = say
        self.budget = Budget(routes, ledger.settled, say)
        self.cancelled = threading.Event()
        self._pacers = {(model.backend, model.name): Pacer(say) for model in routes.models}

    def stop_waiting(self) -> None:
        """Calls still go out, but none outwaits a pause."""
        for pacer in self._pacers.values():
            pacer.stop_waiting()

    def cancel(self) -> None:
        """Make every waiting, running and later `ask` raise Cancelled."""
        self.cancelled.set()
        self.budget.close(Cancelled("The model call was cancelled."))
        self.stop_waiting()

    def insist(self, model: Model, prefix: bytes | None, call: Callable[[Callable[[], None]], CallAttempt]) -> Reply:
        """Repeat a call while its failures are of a passing kind. See Pacer.turn for `prefix` and the argument."""
        pacer = self._pacers[model.backend, model.name]
        attempt = failed = paid = 0
        while True:
            attempt += 1
            with pacer.turn(prefix) as warmed:
                result, free = call(warmed)
            if isinstance(result, Reply):
                return result
            if not isinstance(result, PassingFailure):
                raise result
            failed += not isinstance(result, Busy)
            paid += not free
            if failed == ATTEMPTS or paid == PAID_ATTEMPTS:
                raise type(result)(f"{result} Gave up after {attempt} attempts.")
            pacer.back_off(result, attempt)


class LiveLaunch(Launch):
    """Takes a reply from the cache if it is there, and records each turn for a replay."""

    def __init__(self, ticket: Ticket, client: LiveClient[Launch]) -> None:
        super().__init__(ticket)
        self._responses = client.responses
        self._recording = client.recording
        self._opening: str | None = None
        self._recorded = 0

    def end(self, *, cut_short: bool) -> None:
        if self._opening and not cut_short:
            self._responses.end_sample(self._opening, self.record.sample)

    @abstractmethod
    def _buy(self, conversation: Conversation) -> Reply: ...

    def _reply_to(self, conversation: Conversation) -> Reply:
        ticket, responses = self.ticket, self._responses
        if ticket.is_new_sample and not self._opening:
            self._opening = request_key(ticket.model, conversation, 0)
            self.record.sample = responses.take_sample(self._opening)
        key = request_key(ticket.model, conversation, self.record.sample)
        if reply := responses.get(key):
            self.record.reused_calls += 1
        else:
            reply = self._buy(conversation)
        if reply.finish is Finish.STOP:
            responses.keep(key, reply)
            self._recording.add(ticket.number, self.record.sample, conversation.messages[self._recorded :])
            self._recorded = len(conversation.messages) + 1
        return reply
