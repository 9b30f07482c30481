"""Triage asks a cheap model, once for each file, which leads are plainly safe."""

import re
from collections.abc import Sequence
from typing import Annotated

from ousast.agents import toolbox
from ousast.agents.shown import Shown
from ousast.models.client import Launch
from ousast.models.conversation import Conversation
from ousast.review.prompt import prompt_for
from ousast.review.tree import Tree
from ousast.source.caps import clip
from ousast.source.leads.lead import Lead

LEADS_PER_CALL = 36
"""The most leads in one model call. More might not fit in a small model's context window."""

_LINES_OF_CODE = 20
_LONGEST_WHY = 200


def drop(*, safe: Annotated[str | None, "One per line: NUMBER: the reason. Leave out if none is."] = None) -> str:
    """Name the candidates that are plainly safe."""
    return safe or ""


def new_conversation() -> Conversation:
    return toolbox.opening("triage", [drop])


def triage(launch: Launch, tree: Tree, leads: Sequence[Lead], threat: str) -> dict[Lead, str]:
    """Return why each lead is dropped, or "" for a lead that is kept. Return {} if the model gave no answer."""
    conversation = new_conversation()
    conversation.add_user(prompt_for(tree, leads, Shown(), lines=_LINES_OF_CODE, with_callers=False, threat=threat))
    safe, _ = toolbox.ask_once(launch, conversation, drop, "unfinished")
    if safe is None:
        return {}
    reasons = dict(re.findall(r"(?im)^\W*(?:candidate )?(\d+)\s*:\s*(\S.*)", safe))
    launch.record.outcome = "judged"
    return {lead: clip(reasons.get(str(number), ""), _LONGEST_WHY) for number, lead in enumerate(leads, 1)}
