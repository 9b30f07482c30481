"""A script's answer as a model would have written it: in order, and no further than the output limit."""

import json
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.scripted_provider.prompt import Count, Prompt, digest
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.steps import Answer, Call, Garbage, Say, Thinking
from benchmarks.scripted_provider.transcript import call_id
from benchmarks.scripted_provider.wire import Json

DEFAULT_LIMIT = 100_000
GARBAGE = '{"ref": main]'
SIGNER = "scripted"


class Thought(NamedTuple):
    text: str
    signature: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    tool: Tool
    script_name: str
    arguments: str

    @property
    def parsed(self) -> Json | None:
        """None when the arguments are cut off or garbage."""
        try:
            return dict(json.loads(self.arguments))
        except ValueError:
            return None


@dataclass
class Reply:
    finish: str
    """In OpenAI Chat's words, or `refusal`."""
    thought: Thought | None = None
    text: str | Json | None = None
    """An object only in garbage."""
    calls: list[ToolCall] = field(default_factory=list)
    tokens: int = 0
    reasoning_tokens: int = 0


def compose(answer: Answer, request: Request, count: Count) -> Reply:
    thinking, answer = (answer.text, answer.reply) if isinstance(answer, Thinking) else ("", answer)
    calls = _calls(answer, request)
    text = answer.text if isinstance(answer, Say) else GARBAGE if _is_garbled_message(answer) else ""
    written = thinking + text + "".join(call.tool.name + call.arguments for call in calls)
    reply = Reply(answer.finish_reason if isinstance(answer, Say) else "tool_calls" if calls else "stop")
    limit, room, reply.tokens = request.limit or DEFAULT_LIMIT, len(written), count(written)
    if reply.tokens > limit:
        room = bisect_right(range(1, room), limit, key=lambda size: count(written[:size]))
        reply.finish, reply.tokens = "length", limit
    if thinking:
        reply.thought = Thought(thinking[:room], _seal(request.prompt) + digest(thinking[:room])[:16])
        reply.reasoning_tokens = min(reply.tokens, count(thinking))
    room -= len(thinking)
    if not calls and room >= 0:
        reply.text = {"garbage": text[:room]} if _is_garbled_message(answer) else text[:room]
    for call in calls:
        if (room := room - len(call.tool.name)) >= 0:
            reply.calls.append(ToolCall(call.id, call.tool, call.script_name, call.arguments[:room]))
        room -= len(call.arguments)
    return reply


def signed_after_another_prompt(signature: str, prompt: Prompt) -> bool:
    """Signatures in recordings are somebody else's, and are taken on trust."""
    return signature.startswith(SIGNER) and not signature.startswith(_seal(prompt))


def _seal(prompt: Prompt) -> str:
    """Whole groups of four letters and digits, because Gemini's clients decode signatures as base64."""
    return SIGNER + prompt.whole.digest[:16]


def _is_garbled_message(answer: Answer) -> bool:
    return isinstance(answer, Garbage) and answer.part == "message"


def _calls(answer: Answer, request: Request) -> list[ToolCall]:
    match answer:
        case Garbage("call", tool):
            wanted = [(tool, GARBAGE)]
        case Call():
            return _calls([answer], request)
        case list():
            wanted = [(call.name, json.dumps(call.arguments)) for call in answer]
        case _:
            wanted = []
    position = len(request.transcript.messages)
    return [
        ToolCall(call_id(position, number), request.offered_as(name), name, arguments)
        for number, (name, arguments) in enumerate(wanted)
    ]
