"""The metered client: every model call is reserved, sent, settled and recorded here."""

import itertools
import threading
from collections.abc import Callable, Sequence

from ousast.errors import Cancelled, OusastError
from ousast.meter.meter import Meter
from ousast.models.apis import adapter_for
from ousast.models.budget import Budget
from ousast.models.conversation import Conversation, Finish, Message, Reply
from ousast.models.failures import AccountError, Busy, ContextOverflow, PassingFailure, ProviderError
from ousast.models.gauge import Gauge
from ousast.models.launch import Client, Launch, Ticket
from ousast.models.ledger import Ledger
from ousast.models.pacing import Pacer
from ousast.models.prices import bill_for
from ousast.models.replay import Recording
from ousast.models.responses import Responses, request_key
from ousast.models.routing import Routes
from ousast.models.transport import send

ATTEMPTS = 6
PAID_ATTEMPTS = 2


class MeteredClient(Client["MeteredLaunch"]):
    def __init__(
        self,
        routes: Routes,
        ledger: Ledger,
        responses: Responses,
        recording: Recording,
        meter: Meter,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(routes, ledger)
        self.responses = responses
        self.recording = recording
        self._meter = meter
        self._adapters = {model.name: adapter_for(model) for model in routes.models}
        self._pacers = {model.name: Pacer(say) for model in routes.models}
        self._budget = Budget(routes, ledger.settled, say)
        self._cancelled = threading.Event()

    def stop_waiting(self) -> None:
        """Calls still go out, but none outwaits a pause."""
        for pacer in self._pacers.values():
            pacer.stop_waiting()

    def cancel(self) -> None:
        """Make every waiting, running and later `ask` raise Cancelled."""
        self._cancelled.set()
        self._budget.close(Cancelled("The model call was cancelled."))
        self.stop_waiting()

    def buy(self, ticket: Ticket, conversation: Conversation, gauge: Gauge) -> Reply:
        pacer = self._pacers[ticket.model.name]
        failed = paid = 0
        for attempt in itertools.count(1):
            with pacer.turn(conversation.fingerprints[0] if gauge.prefix_can_be_cached() else None) as warmed:
                result, free = self._call(ticket, conversation, gauge, warmed)
            if isinstance(result, Reply):
                return result
            if not isinstance(result, PassingFailure):
                raise result
            failed += not isinstance(result, Busy)
            paid += not free
            if failed == ATTEMPTS or paid == PAID_ATTEMPTS:
                break
            pacer.back_off(result, attempt)
        raise ProviderError(f"{result} Gave up after {attempt} attempts.")

    def _begin(self, ticket: Ticket) -> "MeteredLaunch":
        return MeteredLaunch(ticket, self, Gauge(ticket.model, self._adapters[ticket.model.name], self._meter))

    def _call(
        self, ticket: Ticket, conversation: Conversation, gauge: Gauge, on_answer: Callable[[], None]
    ) -> tuple[Reply | OusastError, bool]:
        """One request: its result, and whether it provably cost nothing."""
        adapter = self._adapters[ticket.model.name]
        with self._budget.reserve(ticket.task, gauge.sure_bound(conversation)) as worst:
            request = adapter.request(conversation, worst.tokens.output)
            call = self._ledger.reserve(ticket.number, ticket.record, worst)
            try:
                response = send(request, adapter.headers(), self._cancelled, on_answer=on_answer)
                answer = adapter.read(response)
            except BaseException:
                self._ledger.settle(ticket.task, call, worst, None)
                raise
            if response.free:
                self._ledger.release(call)
            else:
                bill = bill_for(ticket.model.price, answer.usage) or worst
                self._ledger.settle(ticket.task, call, bill, answer.served_model)
            if isinstance(answer.result, AccountError):
                self._budget.close(answer.result)
        if isinstance(answer.result, Reply):
            gauge.learn(answer.result, answer.usage, answer.upstream)
        return answer.result, response.free


class MeteredLaunch(Launch):
    """Takes a reply from the cache if it is there, and records each turn for a replay."""

    def __init__(self, ticket: Ticket, client: MeteredClient, gauge: Gauge) -> None:
        super().__init__(ticket)
        self._gauge = gauge
        self._client = client
        self._opening: str | None = None
        self._recorded = 0

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        return self._gauge.fresh_context_pays(conversation)

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        return self._gauge.turns_to_keep(conversation)

    def end(self, *, cut_short: bool) -> None:
        if self._opening and not cut_short:
            self._client.responses.end_sample(self._opening, self.record.sample)

    def _reply_to(self, conversation: Conversation) -> Reply:
        ticket, responses = self.ticket, self._client.responses
        if ticket.kind == "launch" and not self._opening:
            self._opening = request_key(ticket.model, conversation, 0)
            self.record.sample = responses.take_sample(self._opening)
        key = request_key(ticket.model, conversation, self.record.sample)
        self._gauge.follow(conversation)
        if reply := responses.get(key):
            self.record.reused_calls += 1
        elif self._gauge.window_is_full():
            raise ContextOverflow(f"The conversation has outgrown the window of `{ticket.model.name}`.")
        else:
            reply = self._client.buy(ticket, conversation, self._gauge)
        if reply.finish is Finish.STOP:
            responses.keep(key, reply)
            self._client.recording.add(ticket.number, self.record.sample, conversation.messages[self._recorded :])
            self._recorded = len(conversation.messages) + 1
        return reply
