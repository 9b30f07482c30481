"""One pass of a model over a few cases in one file, with the tools to read around them."""

import threading
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from ousast.agents import prompts, toolbox, tools
from ousast.agents.shown import Shown
from ousast.agents.tool_context import ToolContext
from ousast.errors import Cancelled, UsageError
from ousast.findings.leads import Citation
from ousast.models.conversation import Conversation, Finish
from ousast.models.launch import Launch
from ousast.review import citations
from ousast.review.case import Case, Tree
from ousast.review.prompt import dossier
from ousast.review.proving.prover import HUNTER, Prover
from ousast.source.caps import clip

CASES_PER_HUNT = 6
TURN_CAP = 12
PROBES_PER_HUNT = 8

_LINES_OF_CODE = 32
_LONGEST_WHY = 400
_FRAMES_SHOWN = 3
_LAST_TURNS = "Two turns are left. Give your verdicts now."


class Opinion(StrEnum):
    BUG = "bug"
    SAFE = "safe"
    UNSURE = "unsure"
    PROVEN = "proven"
    """No opinion at all: a testcase of the hunt's showed it."""


class Vote(NamedTuple):
    opinion: Opinion
    why: str
    citations: tuple[Citation, ...]


class HuntContext(ToolContext):
    def __init__(self, tree: Tree, cases: Sequence[Case], prover: Prover) -> None:
        super().__init__(tree.target, HUNTER)
        self.prover = prover
        self.runnable = list(filter(prover.can_run, cases))
        self.probes = 0
        self.tree = tree
        self.open = {str(number): case for number, case in enumerate(cases, 1)}
        self.votes: dict[Case, Vote] = {}
        self.shown = Shown()

    def unseen(self, text: str) -> str:
        return self.shown.take(text)


def verdict(
    context: HuntContext,
    candidate: Annotated[str, "Its number."],
    why: Annotated[str, "One or two sentences."],
    cite: Annotated[str, "One per line: FILE:LINE: the code there."],
    opinion: Annotated[Literal["bug", "safe", "unsure"], "Yours."],
) -> str:
    """Judge one candidate."""
    if candidate not in context.open:
        raise UsageError(f"The open candidates are {', '.join(context.open) or 'none'}.")
    case, tree = context.open[candidate], context.tree
    cited = () if opinion == "unsure" else citations.check(cite, case.function, tree.target.source, tree.lines)
    context.votes[context.open.pop(candidate)] = Vote(
        Opinion(opinion), clip(" ".join(why.split()), _LONGEST_WHY), cited
    )
    return "Recorded."


def probe(context: HuntContext, testcase: Annotated[str, "A script in the target's language."]) -> str:
    """Run a testcase in the sandbox."""
    if context.probes == PROBES_PER_HUNT:
        raise UsageError("No probes are left. Give your verdicts.")
    context.probes += 1
    result, proven = context.prover.probe(testcase, context.runnable)
    settled = [number for number, case in context.open.items() if case in proven]
    context.votes |= {case: Vote(Opinion.PROVEN, "", ()) for case in proven}
    context.open = {number: case for number, case in context.open.items() if number not in settled}
    # A resumed Run must be told the same, or the replies that follow would not be in the cache.
    said = result._replace(repeat=False).describe(_FRAMES_SHOWN)
    return said + f"\nProven: {', '.join(settled)}." * bool(settled)


def _tools(can_probe: bool) -> dict[str, Callable[..., str]]:
    offered: list[Callable[..., str]] = [tools.read, tools.search, verdict, *[probe] * can_probe]
    return {tool.__name__: tool for tool in offered}


def new_conversation(can_probe: bool = False) -> Conversation:
    return prompts.opening("hunt", _tools(can_probe).values(), *["hunt-probe"] * can_probe)


def hunt(
    launch: Launch, tree: Tree, cases: Sequence[Case], prover: Prover, threat: str, stop: threading.Event
) -> dict[Case, Vote]:
    """The votes that it came to, which may be for only some of the cases."""
    context, record = HuntContext(tree, cases, prover), launch.record
    conversation, offered = new_conversation(bool(context.runnable)), _tools(bool(context.runnable))
    conversation.add_user(dossier(tree, cases, context.shown, lines=_LINES_OF_CODE, with_callers=True, threat=threat))
    record.turn_soft_cap, record.outcome, reminded = TURN_CAP, "unfinished", False
    while context.open and record.turns < TURN_CAP:
        if stop.is_set():
            raise Cancelled("The time is up.")
        reply = launch.ask(conversation)
        if reply.finish is not Finish.STOP or (reminded and not reply.tool_calls):
            record.outcome = "unfinished" if reply.finish is Finish.STOP else reply.finish
            return context.votes
        if not reply.tool_calls:
            reminded = True
            conversation.add_user(f"Call `verdict` for {', '.join(context.open)}.")
        results = toolbox.answer_all(context, reply, offered)
        record.probes = record.testcases = context.probes
        toolbox.hand_back(conversation, reply, results, [_LAST_TURNS] * (record.turns == TURN_CAP - 2))
    record.turn_capped = bool(context.open)
    record.outcome = "unfinished" if context.open else "judged"
    return context.votes
