"""One cheap call for a file, to drop the cases that are plainly safe."""

import re
from collections.abc import Sequence
from typing import Annotated

from ousast.agents import prompts, toolbox
from ousast.agents.shown import Shown
from ousast.models.conversation import Conversation
from ousast.models.launch import Launch
from ousast.review.case import Case, Tree
from ousast.review.prompt import dossier
from ousast.source.caps import clip

CASES_PER_CALL = 36
"""A file with more takes several calls, so that none outgrows a small model's window."""

_LINES_OF_CODE = 20
_LONGEST_WHY = 200


def drop(*, safe: Annotated[str | None, "One per line: NUMBER: the reason. Leave out if none is."] = None) -> str:
    """Name the candidates that are plainly safe."""
    return safe or ""


def new_conversation() -> Conversation:
    return prompts.opening("triage", [drop])


def triage(launch: Launch, tree: Tree, cases: Sequence[Case], threat: str) -> dict[Case, str]:
    """For each case, why it is dropped, or an empty text. Nothing, if the model gave no answer."""
    conversation = new_conversation()
    conversation.add_user(dossier(tree, cases, Shown(), lines=_LINES_OF_CODE, with_callers=False, threat=threat))
    safe, _ = toolbox.ask_once(launch, conversation, drop, "unfinished")
    if safe is None:
        return {}
    reasons = dict(re.findall(r"(?im)^\W*(?:candidate )?(\d+)\s*:\s*(\S.*)", safe))
    launch.record.outcome = "judged"
    return {case: clip(reasons.get(str(number), ""), _LONGEST_WHY) for number, case in enumerate(cases, 1)}
