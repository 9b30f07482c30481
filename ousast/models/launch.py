"""A launch: one conversation with a model, which ends in one row of the ledger however it ends."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Literal, NamedTuple, TypeVar

from ousast.errors import Cancelled, OusastError
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.failures import BudgetExhausted, StrayCall
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord, Ledger
from ousast.models.model import Model
from ousast.models.routing import Routes

Kind = Literal["launch", "decision"]
"""A decision is one question and its answer."""


class Ticket(NamedTuple):
    """A launch's place in the ledger."""

    number: int
    task: str
    kind: Kind
    model: Model
    record: LaunchRecord
    is_new_sample: bool = False


class Launch(ABC):
    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.record = ticket.record

    def ask(self, conversation: Conversation) -> Reply:
        """Get the next reply and append it. A failure leaves the conversation as it was."""
        reply = self._reply_to(conversation)
        conversation.add(reply)
        self.record.turns += 1
        return reply

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        """Whether starting again from the first message would cost less than carrying this conversation on."""
        return False

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        """Those that a fresh context should begin with."""
        return ()

    def end(self, *, cut_short: bool) -> None:  # noqa: B027
        """`cut_short` is by the budget, an interruption or a full disk."""

    @abstractmethod
    def _reply_to(self, conversation: Conversation) -> Reply: ...


L = TypeVar("L", bound=Launch, covariant=True)


class Client(ABC, Generic[L]):
    """Shared by all the threads of a Run."""

    def __init__(self, routes: Routes, ledger: Ledger) -> None:
        self.routes = routes
        self.ledger = ledger
        self._rotas = {task: itertools.cycle(assignment.models) for task, assignment in routes.tasks.items()}

    @contextmanager
    def launch(
        self,
        task: ModelJob,
        agent: str,
        record: LaunchRecord | None = None,
        kind: Kind = "launch",
        sample: int | None = None,
    ) -> Iterator[L]:
        """What was asked before under the same `sample` is answered from the cache.

        Without one, a decision is sample 0, and a launch is a new sample each time.
        """
        if task not in self.routes.tasks:
            raise StrayCall(f"The task `{task}` has no model and a budget of zero, yet it tried to make a call.")
        record = record or LaunchRecord()
        model = self._model_for(task, record)
        record.via_cli, record.sample = model.cli is not None, sample or 0
        number = self.ledger.open_launch(task, agent, kind, model.backend, model.name)
        ticket = Ticket(number, task, kind, model, record, is_new_sample=kind == "launch" and sample is None)
        launch, cut_short = self._begin(ticket), False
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

    def _model_for(self, task: str, record: LaunchRecord) -> Model:
        return next(self._rotas[task])

    @abstractmethod
    def _begin(self, ticket: Ticket) -> L: ...


def _outcome(error: BaseException) -> str:
    if isinstance(error, BudgetExhausted):
        return "budget"
    return "interrupted" if isinstance(error, Cancelled | KeyboardInterrupt | SystemExit) else "error"
