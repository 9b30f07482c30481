"""The investigation in a real audit against the scripted provider, and the shape of its requests."""

import json
from collections.abc import Callable
from itertools import pairwise

from benchmarks.contestants import Ours
from benchmarks.investigation import steps
from benchmarks.investigation.tally import Dialogue, compact, tokens
from benchmarks.scripted_provider import Call, Json, Say, ScriptedProvider, Step
from benchmarks.scripted_provider.steps import idler
from ousast.errors import CannotRun

_CALLS = [
    *(Call("read", ref=function) for function in steps.READS),
    Call("search", pattern=steps.PATTERN),
    *(Call("probe", script=script, want=steps.BUGGY_FUNCTION) for script in (*steps.MISSES, steps.CRASH)),
]


def investigate(ours: Ours) -> tuple[Dialogue, dict[str, int]]:
    """The session, and what can be said of its requests. The fuzzer must have found its own bugs before."""
    provider, result = _audit(ours, _investigator, "--agents=1", "--wall=20s")
    if steps.BUGGY_FUNCTION not in {one["function"] for one in result["findings"] if one["found_by"] != "fuzzer"}:
        raise CannotRun(f"The investigation filed no finding. Its sessions: {result['sessions']}.")
    session = _dialogue(provider.requests[-1])
    if len(provider.requests) != len(_CALLS) or steps.BUGGY_FUNCTION not in session.task:
        raise CannotRun(f"Expected {len(_CALLS)} requests on a card for {steps.BUGGY_FUNCTION}:\n{session.task}")
    if refusal := next((told for _, told in session.turns if told.startswith("Error")), None):
        raise CannotRun(f"A tool refused a step: {refusal}")
    pair, _ = _audit(ours, idler, "--agents=2", "--wall=10s")
    if len({_dialogue(request).task for request in pair.requests}) < 2:
        raise CannotRun("Two agents should have worked on a card each.")
    openings = {_opening(body) for body in (*provider.bodies, *pair.bodies)}
    return session, {
        "system_and_tools_tokens": tokens(*session.standing),
        "same_for_all_agents": len(openings) == 1,
        "first_request_tokens": session.first_request,
        "each_extends_the_last": all(extends(earlier, later) for earlier, later in pairwise(provider.bodies)),
    }


def extends(earlier: bytes, later: bytes) -> bool:
    """Whether the bytes that two bodies begin with hold all of the earlier one's tools and messages."""
    fork = next((at for at, (one, other) in enumerate(zip(earlier, later, strict=False)) if one != other), None)
    try:
        shared = json.loads(earlier[:fork] + b"]}")
    except ValueError:
        return False
    return all(shared.get(field) == json.loads(earlier)[field] for field in ("tools", "messages"))


def _opening(body: bytes) -> bytes:
    """All that is sent before the card."""
    return body[: body.index(b'"user"')]


def _investigator(messages: list[Json]) -> Step:
    turn = sum(message["role"] == "assistant" for message in messages)
    return _CALLS[turn] if turn < len(_CALLS) else Say("Done.")


def _audit(ours: Ours, script: Callable[[list[Json]], Step], *options: str) -> tuple[ScriptedProvider, Json]:
    with ScriptedProvider(script) as provider:
        return provider, ours.audit(*ours.model_plan(provider), "--iterations=1", *options)


def _dialogue(last_request: Json) -> Dialogue:
    system, *rest = last_request["messages"]
    task = "\n".join(message["content"] for message in rest if message["role"] == "user")
    answers = [message["content"] for message in rest if message["role"] == "tool"]
    turns = [(call.name + compact(call.arguments), told) for call, told in zip(_CALLS, [*answers, ""], strict=False)]
    return Dialogue([compact(last_request["tools"]), system["content"]], task, turns)
