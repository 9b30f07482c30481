"""Defines the Client, through which every model is asked, and the Launch, which is one conversation with a model.

A client gets its replies from a `ReplySource`: an API (`api_source`), agent CLIs (`agents.backends.source`), or, under
`--replay`, stored replies (`replay`). Each launch ends in one row of the ledger.
"""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ousast.errors import Cancelled, OusastError
from ousast.models.budget import Budget
from ousast.models.conversation import Conversation, Finish, Message, Reply
from ousast.models.failures import BudgetExhausted, StrayCall
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord, Ledger
from ousast.models.model import Model
from ousast.models.pacing import Pacer
from ousast.models.responses import Recording, Responses, request_key
from ousast.models.routing import Routes

_CANCELLED = "The model call was cancelled."

LaunchKind = Literal["launch", "decision"]
"""The kind of a conversation in the ledger. A "decision" is a single question and its answer."""


class Responder(ABC):
    """A responder gets the model's replies for one conversation."""

    def __init__(self, launch: "Launch") -> None:
        self._launch = launch

    @abstractmethod
    def reply_to(self, conversation: Conversation) -> Reply:
        """Return the model's next reply.

        A subclass that pays for it must first reserve the cost in the client's budget.
        """

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        """Return whether it is cheaper to drop the history and start a new conversation from the first message."""
        return False

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        """Return the latest messages that should be carried over when a new conversation replaces this one."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Release the conversation's resources, and record any cost that is not in the ledger yet."""


class ReplySource(ABC):
    """A reply source is where replies come from, such as an API. It makes one Responder for each conversation."""

    @abstractmethod
    def responder(self, launch: "Launch") -> Responder: ...

    def model_for(self, task: str, record: LaunchRecord) -> Model | None:
        """Return the model that this conversation must use, or None to use the Task's models in rotation."""
        return None


class ReplyStore(NamedTuple):
    """A reply store keeps paid replies and their prompts, so that none is bought twice and a Run can be replayed."""

    responses: Responses
    recording: Recording


class Client:
    """A client starts all of one Run's conversations with models. The Run's threads share it."""

    def __init__(
        self,
        routes: Routes,
        ledger: Ledger,
        source: ReplySource,
        say: Callable[[str], None],
        store: ReplyStore | None = None,
    ) -> None:
        """`store` keeps the replies that are paid for. Leave it out if `source` costs nothing, as in a replay."""
        self.routes = routes
        self.ledger = ledger
        self.source = source
        self.say = say
        self.store = store
        self.budget = Budget(routes, ledger.settled, say)
        self.cancelled = threading.Event()
        self.pacers = {(model.backend, model.name): Pacer(say) for model in routes.models}
        self._next_models = {task: itertools.cycle(assignment.models) for task, assignment in routes.tasks.items()}

    @contextmanager
    def launch(
        self,
        task: ModelJob,
        agent: str,
        record: LaunchRecord | None = None,
        kind: LaunchKind = "launch",
        sample: int | None = None,
    ) -> Iterator["Launch"]:
        """Start a conversation with a model, and write its ledger row when the block ends, however it ends.

        `sample` numbers the independent answers to one request: a request that was sent before with the same number
        gets the stored reply. Without `sample`, a "decision" uses number 0, and any other kind takes a new number.
        """
        if task not in self.routes.tasks:
            raise StrayCall(f"The task `{task}` has no model and a budget of zero, yet it tried to make a call.")
        record = record or LaunchRecord()
        model = self.source.model_for(task, record) or next(self._next_models[task])
        record.via_cli, record.sample = model.cli is not None, sample or 0
        number = self.ledger.open_launch(task, agent, kind, model.backend, model.name)
        launch = Launch(self, number, task, model, record, is_new_sample=kind == "launch" and sample is None)
        cut_short = False
        try:
            yield launch
        except BaseException as error:
            record.outcome = _outcome(error)
            cut_short = record.outcome != "error" or not isinstance(error, OusastError)
            raise
        finally:
            try:
                launch.end(cut_short=cut_short)
            finally:
                self.ledger.close_launch(number, record)

    def stop_waiting(self) -> None:
        """From now on, make a model call raise Cancelled if it would have to wait for a retry.

        Other calls still go out.
        """
        for pacer in self.pacers.values():
            pacer.stop_waiting()

    def cancel(self) -> None:
        """Make every waiting, running and later call raise Cancelled."""
        self.cancelled.set()
        self.budget.close(Cancelled(_CANCELLED))
        self.stop_waiting()


@dataclass(eq=False)
class Launch:
    """A launch is one conversation with one model. Its `number` names it in the ledger."""

    client: Client
    number: int
    task: str
    model: Model
    record: LaunchRecord
    is_new_sample: bool

    def __post_init__(self) -> None:
        self.pacer = self.client.pacers[self.model.backend, self.model.name]
        self.responder = self.client.source.responder(self)
        self._first_request: str | None = None
        self._messages_recorded = 0

    def ask(self, conversation: Conversation) -> Reply:
        """Get the next reply and append it. A failure leaves the conversation as it was."""
        if store := self.client.store:
            reply = self._cached_or_bought(conversation, store)
        elif self.client.cancelled.is_set():  # A source that spends nothing never meets the closed budget.
            raise Cancelled(_CANCELLED)
        else:
            reply = self.responder.reply_to(conversation)
        conversation.add(reply)
        self.record.turns += 1
        return reply

    def end(self, *, cut_short: bool) -> None:
        """Close the conversation.

        `cut_short` means that the budget, an interruption or a full disk ended it. Its sample number then stays open,
        so that a resumed Run can reuse the replies that were already paid for.
        """
        self.responder.close()
        if (store := self.client.store) and self._first_request and not cut_short:
            store.responses.end_sample(self._first_request, self.record.sample)

    def _cached_or_bought(self, conversation: Conversation, store: ReplyStore) -> Reply:
        model, record, responses = self.model, self.record, store.responses
        if self.is_new_sample and not self._first_request:
            self._first_request = request_key(model, conversation, 0)
            record.sample = responses.take_sample(self._first_request)
        key = request_key(model, conversation, record.sample)
        if reply := responses.get(key):
            record.reused_calls += 1
        else:
            reply = self.responder.reply_to(conversation)
        if reply.finish is Finish.STOP:
            responses.keep(key, reply)
            store.recording.add(self.number, record.sample, conversation.messages[self._messages_recorded :])
            self._messages_recorded = len(conversation.messages) + 1
        return reply


def _outcome(error: BaseException) -> str:
    if isinstance(error, BudgetExhausted):
        return "budget"
    return "interrupted" if isinstance(error, Cancelled | KeyboardInterrupt | SystemExit) else "error"
