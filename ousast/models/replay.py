"""Gives stored model replies under `--replay`. Neither of the two sources here can reach a provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ousast.models.client import Launch, ReplySource, Responder
from ousast.models.conversation import Conversation, Finish, Reply
from ousast.models.failures import RecordingEnded, ReplayMiss
from ousast.models.ledger import LaunchBill, LaunchRecord
from ousast.models.model import Model
from ousast.models.responses import RecordedTurn, Recording, Responses, request_key
from ousast.models.routing import Routes


class RecordingSource(ReplySource):
    """Answers each conversation of an audit with the replies from a recorded one about the same card and findings."""

    def __init__(
        self, routes: Routes, responses: Responses, recording: Recording, launches: Sequence[LaunchBill]
    ) -> None:
        self._routes = routes
        self._responses = responses
        self._recording = recording
        self._unused = {task: [launch for launch in launches if launch.task == task] for task in routes.tasks}

    def unused(self, task: str) -> list[LaunchBill]:
        """Return the recorded conversations of this Task that have not been replayed yet."""
        return list(self._unused[task])

    def model_for(self, task: str, record: LaunchRecord) -> Model:
        recorded, models = self._match(task, record), self._routes.tasks[task].models
        return next((model for model in models if recorded and model.backend == recorded.backend), models[0])

    def responder(self, launch: Launch) -> Responder:
        if recorded := self._match(launch.task, launch.record):
            self._unused[launch.task].remove(recorded)
        return RecordingResponder(launch, self._recording.turns(recorded.launch) if recorded else [], self._responses)

    def _match(self, task: str, asked: LaunchRecord) -> LaunchBill | None:
        on_the_card = (launch for launch in self._unused[task] if launch.record.card == asked.card)
        return next((launch for launch in on_the_card if set(asked.findings) <= set(launch.record.findings)), None)


class RecordingResponder(Responder):
    """Gives the replies of one recorded conversation in order, whatever the present conversation says.

    The two cannot be compared, because fuzzing gives different cards and tool results each time.
    """

    def __init__(self, launch: Launch, turns: list[RecordedTurn], responses: Responses) -> None:
        super().__init__(launch)
        self.turns = turns
        self._responses = responses
        self._as_recorded: Conversation | None = None

    def reply_to(self, conversation: Conversation) -> Reply:
        task, model, record = self._launch.task, self._launch.model, self._launch.record
        if record.turns == len(self.turns):
            raise RecordingEnded("The recorded run went no further.")
        recorded = self._as_recorded = self._as_recorded or Conversation(conversation.system, conversation.tools)
        record.sample, given = self.turns[record.turns]
        for message in given:
            recorded.add(message)
        reply = self._responses.get(request_key(model, recorded, record.sample))
        if reply is None:
            raise ReplayMiss(
                f"The replay missed: turn {record.turns + 1} of a launch of the task `{task}` has no"
                f" cached reply from `{model.name}`. The model, its settings or ousast's prompts have"
                " changed, or logs/responses.sqlite was deleted. No model was called."
            )
        recorded.add(reply)
        record.reused_calls += 1
        return reply


@dataclass
class CacheSource(ReplySource):
    """Answers a request with its stored reply, and only if exactly the same request was paid for before."""

    responses: Responses
    past_outcome: Callable[[str], str | None]
    """A function that says how an earlier request ended.

    It is needed because refused or cut-off replies are not stored.
    """

    def responder(self, launch: Launch) -> Responder:
        return _CacheResponder(launch, self)

    def look_up(self, request: str) -> Reply | None:
        if reply := self.responses.get(request):
            return reply
        outcome = self.past_outcome(request)
        return Reply("", (), Finish(outcome)) if outcome in (Finish.REFUSED, Finish.CUT_OFF) else None


class _CacheResponder(Responder):
    def __init__(self, launch: Launch, source: CacheSource) -> None:
        super().__init__(launch)
        self._source = source

    def reply_to(self, conversation: Conversation) -> Reply:
        model, record = self._launch.model, self._launch.record
        reply = self._source.look_up(request_key(model, conversation, record.sample))
        if reply is None:
            raise ReplayMiss(
                f"The replay missed: a question has no cached reply from `{model.name}`. It was never"
                " asked, or the examples, the settings or ousast's prompts have changed. No model was called."
            )
        record.reused_calls += 1
        return reply
