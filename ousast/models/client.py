"""The metered client: every model call is reserved, sent, settled and recorded here."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ousast.errors import Cancelled
from ousast.models.adapter import Answer
from ousast.models.apis import adapter_for
from ousast.models.budget import Budget, Ceiling
from ousast.models.config import Model
from ousast.models.conversation import Conversation, Reply
from ousast.models.failures import AccountError, BudgetExhausted, PassingFailure, ProviderError
from ousast.models.ledger import Ledger, Record
from ousast.models.prices import cost
from ousast.models.transport import send
from ousast.models.usage import Bill, prompt_tokens

ATTEMPTS = 6
PAID_ATTEMPTS = 2
FIRST_BACKOFF_SECONDS = 0.5

REQUEST_FRAMING = 512
"""Tokens that a server may add to a request: its chat template and its instructions for tool use."""
MESSAGE_FRAMING = 16


class Launch:
    """One session with a model, which ends in one row of the ledger."""

    def __init__(self, record: Record, ask: Callable[[Conversation], Reply]) -> None:
        self.record = record
        self._ask = ask

    def ask(self, conversation: Conversation) -> Reply:
        """Get the next reply and append it. A failure leaves the conversation as it was."""
        reply = self._ask(conversation)
        conversation.add_reply(reply)
        return reply


class MeteredClient:
    """Shared by all the threads of a Run, so that one ceiling holds across them."""

    def __init__(self, model: Model, ceiling: Ceiling, ledger: Ledger) -> None:
        self.model = model
        self.ceiling = ceiling
        self._ledger = ledger
        self._adapter = adapter_for(model)
        self._budget = Budget(model, ceiling, ledger.settled)
        self._cancelled = threading.Event()

    @contextmanager
    def launch(self, *, task: str, agent: int | str, kind: str = "launch") -> Iterator[Launch]:
        record = Record()
        number = self._ledger.open_launch(task, agent, kind, self.model.api, self.model.name)
        try:
            yield Launch(record, lambda conversation: self._ask(number, record, conversation))
        except BaseException as error:
            record.outcome = _outcome(error)
            raise
        finally:
            self._ledger.close_launch(number, record)

    def cancel(self) -> None:
        """Make every waiting, running and later `ask` raise Cancelled."""
        self._cancelled.set()
        self._budget.close(Cancelled("The model call was cancelled."))

    def _ask(self, launch: int, record: Record, conversation: Conversation) -> Reply:
        attempt = paid = 0
        while True:
            result, free = self._call(launch, record, conversation)
            if isinstance(result, Reply):
                return result
            if not isinstance(result, PassingFailure):
                raise result
            attempt += 1
            paid += not free
            if attempt == ATTEMPTS or paid == PAID_ATTEMPTS:
                raise ProviderError(f"{result} Gave up after {attempt} attempts.")
            # The jitter keeps agents that failed together from coming back together.
            backoff = FIRST_BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            self._cancelled.wait(backoff if result.delay is None else min(result.delay, threading.TIMEOUT_MAX))

    def _call(self, launch: int, record: Record, conversation: Conversation) -> tuple[Reply | Exception, bool]:
        """One request: its result, and whether it provably cost nothing."""
        with self._budget.reserve(self._prompt_bound(conversation)) as worst:
            request = self._adapter.request(conversation, worst.tokens.output)
            call = self._ledger.reserve(launch, record, worst)
            try:
                response = send(request, self._adapter.headers(), self._cancelled)
                answer = self._adapter.read(response)
            except BaseException:
                self._ledger.settle(call, worst, None)
                raise
            if response.free:
                self._ledger.release(call)
            else:
                self._ledger.settle(call, self._bill(answer) or worst, answer.served_model)
            if isinstance(answer.result, AccountError):
                self._budget.close(answer.result)
        return answer.result, response.free

    def _bill(self, answer: Answer) -> Bill | None:
        return answer.usage and Bill.of_call(answer.usage, cost(self.model.price, answer.usage))

    def _prompt_bound(self, conversation: Conversation) -> int:
        """No token is shorter than a byte, and the provider has already counted the unchanged prefix."""
        messages = conversation.messages
        for position in reversed(range(len(messages))):
            if isinstance(last := messages[position], Reply) and last.usage:
                # Its output counts beside its bytes: reasoning that we never saw may come back as input.
                counted, new = prompt_tokens(last.usage) + last.usage.output, messages[position:]
                return counted + self._adapter.size(new) + MESSAGE_FRAMING * (len(new) + 1)
        whole = self._adapter.request(conversation, self.model.max_output).body
        return len(whole) + REQUEST_FRAMING + MESSAGE_FRAMING * len(messages)


def _outcome(error: BaseException) -> str:
    if isinstance(error, BudgetExhausted):
        return "budget"
    return "interrupted" if isinstance(error, Cancelled | KeyboardInterrupt | SystemExit) else "error"
