"""In a hunt, a model reads the code around a few leads of one file, and casts a vote on each."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from ousast.agents import toolbox, tools
from ousast.agents.converse import ConversationEnd, converse
from ousast.agents.shown import Shown
from ousast.agents.tools import ToolContext
from ousast.errors import Cancelled, UsageError
from ousast.models.client import Launch
from ousast.models.conversation import Conversation, Reply
from ousast.models.jobs import PASSES, ModelJob
from ousast.review.prompt import prompt_for
from ousast.review.proving.prover import HUNTER, Prover
from ousast.review.tree import Tree
from ousast.source.caps import clip
from ousast.source.leads.lead import Citation, Lead, LeadStatus

LEADS_PER_HUNT = 6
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
    """The model did not judge the lead, since one of its testcases proved it."""


class Vote(NamedTuple):
    opinion: Opinion
    why: str
    citations: tuple[Citation, ...]

    @classmethod
    def restored(cls, stored: tuple[str, str, list[tuple[str, int, str]]]) -> "Vote":
        opinion, why, citations = stored
        return cls(Opinion(opinion), why, tuple(map(Citation._make, citations)))


class Ballot(dict[ModelJob, Vote]):
    """The votes on one lead, one for each round. Two equal votes decide, so a third is cast only if two differ."""

    @property
    def is_proven(self) -> bool:
        return any(vote.opinion is Opinion.PROVEN for vote in self.values())

    def next_pass(self) -> ModelJob | None:
        """Return the round of voting that the lead needs next, or None if it needs no more.

        The second round waits for the first, so that its prompt is already in the provider's prompt cache.
        """
        if self.is_proven:
            return None
        for job in PASSES[:2]:
            if job not in self:
                return job
        is_disputed = self[ModelJob.HUNT_A].opinion != self[ModelJob.HUNT_B].opinion
        return ModelJob.HUNT_C if is_disputed and ModelJob.HUNT_C not in self else None

    def outcome(self) -> tuple[LeadStatus, Vote | None]:
        """Return the lead's status and the first vote of the winning side. Call it only once `next_pass` is None."""
        if self.is_proven:
            return LeadStatus.PROVEN, None
        ((opinion, count),) = Counter(vote.opinion for vote in self.values()).most_common(1)
        if count < 2 or opinion is Opinion.UNSURE:
            return LeadStatus.UNDECIDED, None
        status = LeadStatus.REVIEWED if opinion is Opinion.BUG else LeadStatus.CLEARED
        return status, next(vote for vote in self.values() if vote.opinion is opinion)


class HuntContext(ToolContext):
    def __init__(self, tree: Tree, leads: Sequence[Lead], prover: Prover) -> None:
        super().__init__(tree.target, HUNTER)
        self.prover = prover
        self.runnable = list(filter(prover.can_run, leads))
        self.probes = 0
        self.tree = tree
        self.open = {str(number): lead for number, lead in enumerate(leads, 1)}
        self.votes: dict[Lead, Vote] = {}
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
    cited = () if opinion == "unsure" else context.tree.citations(cite, context.open[candidate].definition)
    reason = clip(" ".join(why.split()), _LONGEST_WHY)
    context.votes[context.open.pop(candidate)] = Vote(Opinion(opinion), reason, cited)
    return "Recorded."


def probe(context: HuntContext, testcase: Annotated[str, "A script in the target's language."]) -> str:
    """Run a testcase in the sandbox."""
    if context.probes == PROBES_PER_HUNT:
        raise UsageError("No probes are left. Give your verdicts.")
    context.probes += 1
    result, proven = context.prover.probe(testcase, context.runnable)
    settled = [number for number, lead in context.open.items() if lead in proven]
    context.votes |= {lead: Vote(Opinion.PROVEN, "", ()) for lead in proven}
    context.open = {number: lead for number, lead in context.open.items() if number not in settled}
    # A resumed Run must be told the same, or the replies that follow would not be in the cache.
    said = result._replace(repeat=False).describe(_FRAMES_SHOWN)
    return f"{said}\nProven: {', '.join(settled)}." if settled else said


def _tools(can_probe: bool) -> dict[str, Callable[..., str]]:
    offered: list[Callable[..., str]] = [tools.read, tools.search, verdict]
    if can_probe:
        offered.append(probe)
    return {tool.__name__: tool for tool in offered}


def new_conversation(can_probe: bool = False) -> Conversation:
    additions = ["hunt-probe"] if can_probe else []
    return toolbox.opening("hunt", _tools(can_probe).values(), *additions)


def hunt(
    launch: Launch, tree: Tree, leads: Sequence[Lead], prover: Prover, threat: str, stop: threading.Event
) -> dict[Lead, Vote]:
    """Return the model's votes, which may cover only some of the leads."""
    context, record = HuntContext(tree, leads, prover), launch.record
    conversation, offered = new_conversation(bool(context.runnable)), _tools(bool(context.runnable))
    conversation.add_user(
        prompt_for(tree, leads, context.shown, lines=_LINES_OF_CODE, with_callers=True, threat=threat)
    )

    def run_tools(reply: Reply) -> list[str]:
        results = toolbox.answer_all(context, reply, offered)
        record.probes = record.testcases = context.probes
        return results

    end = converse(
        launch,
        conversation,
        run_tools,
        turns=TURN_CAP,
        is_done=lambda: not context.open,
        remark=lambda turns_left: _LAST_TURNS if turns_left == 2 else None,
        reminder=lambda: f"Call `verdict` for {', '.join(context.open)}.",
        stop=stop,
    )
    if end is ConversationEnd.STOPPED:
        raise Cancelled("The time is up.")
    if end is ConversationEnd.DONE:
        record.outcome = "judged"
    return context.votes
