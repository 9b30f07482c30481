"""Remembers the reasoning that went out with each reply, to see that it comes back."""

import json
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.scripted_provider.apis.api import Api
from benchmarks.scripted_provider.reply import Reply
from benchmarks.scripted_provider.request import Request
from benchmarks.scripted_provider.steps import Rejected


class ReasoningRecord:
    """A turn is known by its conversation's opening and its own words, which outlast edits to the turns between."""

    def __init__(self) -> None:
        self._proofs: defaultdict[int, set[str | None]] = defaultdict(set)

    def note(self, api: Api, request: Request, reply: Reply) -> None:
        turn = _turn(api, request, reply.text, [(call.tool.name, call.arguments) for call in reply.calls])
        self._proofs[turn].add(api.proof(reply.thought) if reply.thought else None)

    def require_returned(self, api: Api, request: Request) -> None:
        for position, message in enumerate(request.transcript.messages):
            if message["role"] != "assistant" or not api.wants_reasoning_back(request, message):
                continue
            calls = [
                (call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", ())
            ]
            proofs = self._proofs.get(_turn(api, request, message["content"], calls), {None})
            if None not in proofs and request.transcript.thoughts.get(position) not in proofs:
                raise Rejected(400, api.reasoning_missing)


def _turn(api: Api, request: Request, text: object, calls: Iterable[tuple[str, str]]) -> int:
    opening = next((message["content"] for message in request.transcript.messages if message["role"] == "user"), "")
    said = [(name, _canonical(arguments)) for name, arguments in calls]
    return hash((api.name, opening, str(text or ""), *said))


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except ValueError:
        return arguments
