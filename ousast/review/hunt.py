"""One pass of a model over a few cases in one file, with the tools to read around them."""

import threading
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from ousast.agents import prompts, toolbox, tools
from ousast.agents.desk import Desk
from ousast.agents.shown import Shown
from ousast.board.leads import Citation
from ousast.errors import Cancelled, UsageError
from ousast.models.conversation import Conversation, Finish
from ousast.models.launch import Launch
from ousast.review import citations
from ousast.review.case import Case, Tree
from ousast.review.dossier import dossier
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


class HuntDesk(Desk):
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
    desk: HuntDesk,
    candidate: Annotated[str, "Its number."],
    why: Annotated[str, "One or two sentences."],
    cite: Annotated[str, "One per line: FILE:LINE: the code there."],
    opinion: Annotated[Literal["bug", "safe", "unsure"], "Yours."],
) -> str:
    """Judge one candidate."""
    if candidate not in desk.open:
        raise UsageError(f"The open candidates are {', '.join(desk.open) or 'none'}.")
    case, tree = desk.open[candidate], desk.tree
    cited = () if opinion == "unsure" else citations.check(cite, case.function, tree.target.source, tree.lines)
    desk.votes[desk.open.pop(candidate)] = Vote(Opinion(opinion), clip(" ".join(why.split()), _LONGEST_WHY), cited)
    return "Recorded."


def probe(desk: HuntDesk, testcase: Annotated[str, "A script in the target's language."]) -> str:
    """Run a testcase in the sandbox."""
    if desk.probes == PROBES_PER_HUNT:
        raise UsageError("No probes are left. Give your verdicts.")
    desk.probes += 1
    result, proven = desk.prover.probe(testcase, desk.runnable)
    settled = [number for number, case in desk.open.items() if case in proven]
    desk.votes |= {case: Vote(Opinion.PROVEN, "", ()) for case in proven}
    desk.open = {number: case for number, case in desk.open.items() if number not in settled}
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
    desk, record = HuntDesk(tree, cases, prover), launch.record
    conversation, offered = new_conversation(bool(desk.runnable)), _tools(bool(desk.runnable))
    conversation.add_user(dossier(tree, cases, desk.shown, lines=_LINES_OF_CODE, with_callers=True, threat=threat))
    record.turn_soft_cap, record.outcome, reminded = TURN_CAP, "unfinished", False
    while desk.open and record.turns < TURN_CAP:
        if stop.is_set():
            raise Cancelled("The time is up.")
        reply = launch.ask(conversation)
        if reply.finish is not Finish.STOP or (reminded and not reply.tool_calls):
            record.outcome = "unfinished" if reply.finish is Finish.STOP else reply.finish
            return desk.votes
        if not reply.tool_calls:
            reminded = True
            conversation.add_user(f"Call `verdict` for {', '.join(desk.open)}.")
        results = toolbox.answer_all(desk, reply, offered)
        record.probes = record.testcases = desk.probes
        toolbox.hand_back(conversation, reply, results, [_LAST_TURNS] * (record.turns == TURN_CAP - 2))
    record.turn_capped = bool(desk.open)
    record.outcome = "unfinished" if desk.open else "judged"
    return desk.votes
