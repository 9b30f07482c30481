"""The metered client: every model call is reserved, sent, settled and recorded here."""

from collections.abc import Callable, Sequence
from functools import partial

from ousast.meter.meter import Meter
from ousast.models.adapter import Answer
from ousast.models.apis import adapter_for
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.failures import AccountError, ContextOverflow
from ousast.models.gauge import Gauge
from ousast.models.launch import Ticket
from ousast.models.ledger import Ledger
from ousast.models.live import CallAttempt, LiveClient, LiveLaunch
from ousast.models.prices import bill_for
from ousast.models.replay import Recording
from ousast.models.responses import Responses
from ousast.models.routing import Routes
from ousast.models.transport import HttpRequest, HttpResponse, send


class MeteredClient(LiveClient["MeteredLaunch"]):
    def __init__(
        self,
        routes: Routes,
        ledger: Ledger,
        responses: Responses,
        recording: Recording,
        meter: Meter,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(routes, ledger, responses, recording, say)
        self._meter = meter
        self._adapters = {model.name: adapter_for(model) for model in routes.models}

    def buy(self, ticket: Ticket, conversation: Conversation, gauge: Gauge) -> Reply:
        prefix = conversation.fingerprints[0] if gauge.prefix_can_be_cached() else None
        return self.insist(ticket.model, prefix, partial(self._call, ticket, conversation, gauge))

    def exchange(
        self,
        ticket: Ticket,
        prompt_bound: int,
        request_for: Callable[[int], HttpRequest],
        read: Callable[[HttpResponse], Answer],
        on_answer: Callable[[], None],
        output: int | None = None,
    ) -> tuple[Answer, bool]:
        """One paid request, and whether it proved free. `request_for` is given the output limit."""
        with self.budget.reserve(ticket.task, prompt_bound, output=output) as worst:
            request = request_for(worst.tokens.output)
            call = self.ledger.reserve(ticket.number, ticket.record, worst)
            try:
                headers = self._adapters[ticket.model.name].headers()
                response = send(request, headers, self.cancelled, on_answer=on_answer)
                answer = read(response)
            except BaseException:
                self.ledger.settle(call, worst, None)
                raise
            if response.free:
                self.ledger.release(call)
            else:
                bill = bill_for(ticket.model.price, answer.usage) or worst
                self.ledger.settle(call, bill, answer.served_model)
            if isinstance(answer.result, AccountError):
                self.budget.close(answer.result)
        return answer, response.free

    def _begin(self, ticket: Ticket) -> "MeteredLaunch":
        return MeteredLaunch(ticket, self, Gauge(ticket.model, self._adapters[ticket.model.name], self._meter))

    def _call(
        self, ticket: Ticket, conversation: Conversation, gauge: Gauge, on_answer: Callable[[], None]
    ) -> CallAttempt:
        adapter = self._adapters[ticket.model.name]
        request_for = partial(adapter.request, conversation)
        answer, free = self.exchange(ticket, gauge.sure_bound(conversation), request_for, adapter.read, on_answer)
        if isinstance(answer.result, Reply):
            gauge.learn(answer.result, answer.usage, answer.upstream)
        return CallAttempt(answer.result, free)


class MeteredLaunch(LiveLaunch):
    def __init__(self, ticket: Ticket, client: MeteredClient, gauge: Gauge) -> None:
        super().__init__(ticket, client)
        self._gauge = gauge
        self._client = client

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        return self._gauge.fresh_context_pays(conversation)

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        return self._gauge.turns_to_keep(conversation)

    def _reply_to(self, conversation: Conversation) -> Reply:
        self._gauge.follow(conversation)
        return super()._reply_to(conversation)

    def _buy(self, conversation: Conversation) -> Reply:
        if self._gauge.window_is_full():
            raise ContextOverflow(f"The conversation has outgrown the window of `{self.ticket.model.name}`.")
        return self._client.buy(self.ticket, conversation, self._gauge)
