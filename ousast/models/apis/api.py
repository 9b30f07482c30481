"""What all the providers' APIs share. Each API adds its own form of a request, and a Draft that reads its replies."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import ClassVar
from urllib.parse import quote
from weakref import WeakKeyDictionary

import orjson

from ousast.errors import OusastError
from ousast.models.apis.complaints import Complaint
from ousast.models.apis.draft import MISSHAPEN, NOTHING, Draft, Json
from ousast.models.conversation import Answer, Conversation, Finish, Message, Reply, ToolCall, ToolResult, ToolSpec
from ousast.models.failures import NoConnection, PassingFailure, ProviderError
from ousast.models.model import Key, Model
from ousast.models.transport import HttpRequest, HttpResponse

Results = Iterable[tuple[ToolCall, str]]


class Api(ABC):
    """An Api writes the requests for one model, and reads their responses. It sends nothing itself."""

    DRAFT: ClassVar[type[Draft]]
    REPLY_NAME: ClassVar[str]
    PATH: ClassVar[str]
    """The URL path to which requests go, under the server's base address. `{model}` stands for the model's id."""
    OPTIONAL_SUFFIX: ClassVar[str] = ""
    """This pattern matches a suffix that the user may or may not have typed at the end of `base_url`."""
    MAKERS_HOST: ClassVar[str] = ""

    def __init__(self, model: Model) -> None:
        self.key = Key(model.read_key())
        self.official = model.host == self.MAKERS_HOST
        self._model = model
        self._root = re.sub(rf"(?<!/)({self.OPTIONAL_SUFFIX})$", "", model.base_url)
        self._url = self._root + self.PATH.format(model=quote(model.id.removeprefix("models/")))
        self._safe = defuse if model.local else str
        self._encoded = WeakKeyDictionary[Conversation, tuple[int, bytes]]()

    def headers(self) -> Mapping[str, str]:
        """Return the HTTP headers of a request. They are the only place where the API key is sent."""
        return self.key.header("authorization", "Bearer ")

    def request(self, conversation: Conversation, output_limit: int) -> HttpRequest:
        count, encoded = self._earlier_turns(conversation)
        earlier = [orjson.Fragment(encoded)] if count else []
        history = [*earlier, *self._history(conversation.messages[count:])]
        body = self._body(self._safe(conversation.system) or NOTHING, conversation.tools, history, output_limit)
        fields = {name: value for name, value in body.items() if value is not None}
        return HttpRequest(self._url, orjson.dumps(fields))

    def size(self, messages: Sequence[Message]) -> int:
        """Return the number of bytes that these messages take in a request."""
        return len(orjson.dumps(list(self._history(messages))))

    def read(self, response: HttpResponse) -> Answer:
        """Turn an HTTP response into an Answer. Its text is always valid Unicode, and never holds the API key."""
        if response.status is None:
            return Answer(self.no_answer(response))
        if response.status >= 300:
            return Answer(self._outcome(Complaint.from_response(response), response))
        draft = self.DRAFT()
        # The line at which a connection broke is no sign of a malformed reply.
        draft.take(response.body.rpartition(b"\n")[0] if response.broken else response.body)
        served_model, upstream = (self.key.quote(name) or None for name in (draft.model, draft.upstream))
        return Answer(self._result(draft, response), draft.usage, served_model, upstream)

    def no_answer(self, response: HttpResponse) -> PassingFailure:
        reason = self.key.quote(response.broken or "the reply broke off")
        kind = PassingFailure if response.sent else NoConnection
        return kind(f"No answer from {self._model.base_url}: {reason}.")

    @abstractmethod
    def inquiry(self) -> HttpRequest:
        """Return a free request that looks the model up.

        The server of its maker answers 404 only for an unknown model.
        """

    @abstractmethod
    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        """Return the JSON body of a request. Fields that are None are not sent.

        Put no field after `history` except the output limit. Each request then begins with the same bytes as the last.
        """

    @abstractmethod
    def _results(self, results: Results) -> Iterable[Json]:
        """Return the messages that carry the results of one turn's tool calls."""

    def _said(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def _returned(self, wire: bytes) -> bytes:
        """Return a reply's stored bytes as they go into the history of a later request."""
        return wire

    def _earlier_turns(self, conversation: Conversation) -> tuple[int, bytes]:
        """Return the number of messages before the last reply, and their bytes. Each message is encoded only once."""
        messages, (count, encoded) = conversation.messages, self._encoded.get(conversation, (0, b""))
        last = next((at for at in reversed(range(count, len(messages))) if isinstance(messages[at], Reply)), count)
        if last > count:
            more = orjson.dumps(list(self._history(messages[count:last])))[1:-1]
            self._encoded[conversation] = count, encoded = last, b",".join([encoded, more]) if count else more
        return count, encoded

    def _history(self, messages: Sequence[Message]) -> Iterator[object]:
        for kind, run in groupby(messages, type):
            if kind is ToolResult:
                yield from self._results((one.call, self._safe(one.text)) for one in run if isinstance(one, ToolResult))
            else:
                yield from map(self._message, run)

    def _message(self, message: Message) -> object:
        if not isinstance(message, Reply):
            return self._said("user", self._safe(message.text) or NOTHING)
        if message.wire:
            return orjson.Fragment(self._returned(message.wire))
        return self._said("assistant", message.text or NOTHING)

    def _result(self, draft: Draft, response: HttpResponse) -> Reply | OusastError:
        if draft.error is not None:
            return self._outcome(Complaint.from_error(draft.error), response)
        if draft.ending is None and (response.broken or draft.streamed):
            return self.no_answer(response)
        malformed = ProviderError(f"{self._model.base_url} sent a reply that is not {self.REPLY_NAME}.")
        if draft.malformed or draft.ending is None:
            return malformed
        try:
            reply = draft.turn().reply(self.key)
        except MISSHAPEN:
            return malformed
        return reply or ProviderError(f"{self._model.base_url} sent signed reasoning that holds the key or is garbled.")

    def _outcome(self, complaint: Complaint, response: HttpResponse) -> Reply | OusastError:
        if complaint.is_refusal:
            return Reply(self.key.quote(complaint.message), (), Finish.REFUSED)
        return complaint.failure(self._model, self.key, response)


def function_tools(tools: Sequence[ToolSpec]) -> list[Json] | None:
    """Declare the tools in the form that Chat Completions and Ollama share."""
    return [{"type": "function", "function": tool._asdict()} for tool in tools] or None


EPHEMERAL = {"type": "ephemeral"}
"""The marker that asks for Claude's prompt cache. Each such marker asks for the shortest, cheapest lifetime.

At the top level of a request it applies to the last block of content. So the cached part grows with the conversation,
and no message has to be edited.
"""
CLAUDE_MARK = {"cache_control": EPHEMERAL}
GPT_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
"""The marker that tells OpenAI to cache the prompt up to here. OpenAI adds one of its own near the last message."""


def cache_key(system: str, tools: Sequence[ToolSpec]) -> str:
    """Return a hash of the system prompt and the tools.

    The provider sends requests with the same hash to the same machine, which has that start of the prompt cached.
    """
    return hashlib.sha256(orjson.dumps([system, [list(tool) for tool in tools]])).hexdigest()[:32]


_TAGS = (
    "s|bos|eos|sop|SYS|(?:start|end)_of_turn|(?:start|end)_function_[a-z]+|think|tools|tool_calls?|tool_response"
    "|arg_key|arg_value|(?:seed|minimax):[a-z_]+|SPECIAL_[0-9]+|extra_id_[0-9]+"
)
_BRACKETED = "INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|TOOL_CONTENT|CALL_ID|ARGS|THINK|gMASK"
_BAR = r"[|\uff5c]"  # DeepSeek's markers use the full-width bar.
_MARKER_START = re.compile(
    rf"<(?=/?{_BAR}[^\s<>]{{1,60}}>|[a-z_]{{1,30}}\|>|/?(?:{_TAGS})>)|\[(?=/?(?:{_BRACKETED})\]|e~\[)|\](?=~!?b[\[\]])"
)


def defuse(text: str) -> str:
    r"""Put a backslash after the first character of each chat template marker, as in `<\|im_end|>` and `[\INST]`.

    A local server reads these markers as control tokens anywhere, so audited text could otherwise forge turns.
    """
    return _MARKER_START.sub(r"\g<0>\\", text)
