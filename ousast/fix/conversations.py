"""The prompts and tools of three models: one writes a patch, one tries to break it, and one picks the best patch."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from ousast.agents import toolbox, tools
from ousast.agents.converse import ConversationEnd, converse
from ousast.agents.probing import generate
from ousast.agents.shown import Shown
from ousast.agents.tools import ToolContext
from ousast.errors import UsageError
from ousast.fix.checks import Bug, quoted
from ousast.fix.gates import Gates, PatchUnderTest
from ousast.fix.patch import FileChange, as_patch
from ousast.models.client import Launch
from ousast.models.conversation import UNANSWERED, Finish
from ousast.source import access
from ousast.source.caps import clip
from ousast.source.privacy import withheld
from ousast.source.privacy.secrets import masked_code
from ousast.source.tools import reading
from ousast.workspace import Target

ANGLES = ("guard", "cause", "siblings")
"""The approaches that successive attempts at a patch are told to take. Each has a prompt in prompts/fix/angles."""

_AUTHOR_TURNS = 12
_ADVERSARY_TURNS = 6
_JUDGE_TURNS = 2
_LONGEST_REMARK = 600
_LAST_TURN = "One turn is left. Finish now."
_LINES_AROUND = 30
_SHOWN_FRAMES = 8
_LONGEST_TEXT = 1500
_WHY_ABORTED = {
    ConversationEnd.REFUSED: UNANSWERED[Finish.REFUSED],
    ConversationEnd.CUT_OFF: UNANSWERED[Finish.CUT_OFF],
    ConversationEnd.NO_CALL: "The model stopped without an answer.",
    ConversationEnd.OUT_OF_TURNS: "The model used up its turns.",
}


class Aborted(Exception):
    """The model did not come to an answer."""


class FixContext(ToolContext):
    """The state that the tools of one conversation share. It serves one conversation only."""

    def __init__(self, gates: Gates) -> None:
        super().__init__(gates.target, "fixer")
        self.sandbox = gates.sandbox
        self.remark: str | None = None
        """The model's closing words. The tool that ends the conversation sets them."""
        self._shown = Shown()

    def unseen(self, text: str) -> str:
        return self._shown.take(text)

    def end(self, remark: str) -> str:
        self.remark = clip(" ".join(remark.split()), _LONGEST_REMARK)
        return "Recorded."

    def _converse(
        self, launch: Launch, texts: Sequence[str], offered: Sequence[Callable[..., str]], brief: str, turns: int
    ) -> str:
        """Run a conversation until the model calls the last tool in `offered`, and return what it says in that call.

        `texts` names the prompt files, and `brief` is the first user message. Raise Aborted if the model never
        finishes.
        """
        conversation = toolbox.opening(texts[0], offered, *texts[1:])
        conversation.add_user(brief)
        end = converse(
            launch,
            conversation,
            partial(toolbox.answer_all, self, tools={tool.__name__: tool for tool in offered}),
            turns=turns,
            is_done=lambda: self.remark is not None,
            remark=lambda turns_left: _LAST_TURN if turns_left == 1 else None,
            reminder=lambda: f"End with a call of `{offered[-1].__name__}`.",
        )
        if end is not ConversationEnd.DONE:
            raise Aborted(_WHY_ABORTED[end])
        launch.record.outcome = "answered"
        return self.remark or ""


class Author(FixContext):
    """The conversation in which a model edits the source and submits the edits as a patch."""

    def __init__(self, gates: Gates) -> None:
        super().__init__(gates)
        self.changes: dict[str, FileChange] = {}
        self.missed_an_edit = False

    def write(self, launch: Launch, brief: str, angle: str) -> bytes:
        offered: list[Callable[..., str]] = [tools.read, tools.search, edit, submit]
        self._converse(launch, ["fix/author", f"fix/angles/{angle}"], offered, brief, _AUTHOR_TURNS)
        return as_patch(self.changes)


class Adversary(FixContext):
    """The conversation in which a model tries to break a patch that has passed the automatic checks."""

    def __init__(self, gates: Gates, patch: PatchUnderTest) -> None:
        super().__init__(gates)
        self.patch = patch
        self.inputs = 0

    def challenge(self, launch: Launch, brief: str) -> str:
        offered: list[Callable[..., str]] = [tools.read, tools.search]
        if self.patch.can_run:
            offered.append(attack)
        return self._converse(launch, ["fix/adversary"], [*offered, conclude], brief, _ADVERSARY_TURNS)


class PatchJudge(FixContext):
    """The conversation in which a model picks the best of the patches that no check has failed, or picks none."""

    def __init__(self, gates: Gates, branches: Sequence[int]) -> None:
        super().__init__(gates)
        self.choices = {str(number): number for number in branches}
        self.chosen: int | None = None

    def decide(self, launch: Launch, brief: str) -> str:
        return self._converse(launch, ["fix/judge"], [choose], brief, _JUDGE_TURNS)


def edit(
    context: Author,
    file: Annotated[str, "Its path in the tree."],
    old: Annotated[str, "Exact text that occurs once in the file, without line numbers."],
    new: Annotated[str, "What takes its place."] = "",
) -> str:
    """Replace text in a file. Reading still shows the file without your edits."""
    missed_before, context.missed_an_edit = context.missed_an_edit, True
    path = access.locate(context.target.source, file)
    original = access.load_exact(context.target.source, path)
    content = (context.changes[path].new or b"") if path in context.changes else original
    ending = next((ending for ending in (b"\r\n", b"\n", b"\r") if ending in content), b"\n")
    before, after = (os.fsencode(text).replace(b"\r\n", b"\n").replace(b"\n", ending) for text in (old, new))
    if (count := content.count(before)) != 1:
        raise UsageError(f"`old` occurs {count} times in {path}, and must occur once.")
    context.changes[path], context.missed_an_edit = FileChange(original, content.replace(before, after)), missed_before
    return "Edited."


def submit(context: Author, why: Annotated[str, "The cause, and how the edits remove it, in two sentences."]) -> str:
    """Hand in your edits. They are built and checked once, with no second try."""
    missed, context.missed_an_edit = context.missed_an_edit, False
    if missed:
        raise UsageError("An edit was not made. Mend it if it is needed, and submit again.")
    if not as_patch(context.changes):
        raise UsageError("You have changed nothing yet.")
    return context.end(why)


def attack(
    context: Adversary,
    *,
    text: Annotated[str | None, "One input, as UTF-8."] = None,
    script: Annotated[str | None, "Python. Each file that it writes is an input, up to 64."] = None,
) -> str:
    """Run inputs on the patched tree, as the reproducer is run. Give text or script."""
    if (text is None) == (not script):
        raise UsageError("Give either `text` or `script`.")
    inputs = [*generate(script, context.sandbox).values()] if script else [(text or "").encode()]
    details = [trial.detail for trial in context.patch.try_inputs(inputs) if trial.detail]
    context.inputs += len(inputs)
    return " ".join(["The fix holds.", *details[:1]])


def conclude(context: Adversary, opinion: Annotated[str, "What is wrong with the fix, or that nothing is."]) -> str:
    """End with your opinion, which the judge reads."""
    return context.end(opinion)


def choose(
    context: PatchJudge,
    why: Annotated[str, "Two sentences."],
    branch: Annotated[str, "The number of the best fix, or `none`."],
) -> str:
    """Give your decision."""
    if branch != "none" and branch not in context.choices:
        raise UsageError(f"`branch` must be one of {', '.join(context.choices)}, or none.")
    context.chosen = context.choices.get(branch)
    return context.end(why)


def describe_bug(target: Target, bug: Bug) -> str:
    finding = bug.finding
    parts = [f"The finding: {finding.title}"]
    if finding.crash and bug.reproducer is not None:
        parts.append(f"Stack: {' < '.join(finding.crash.frames[:_SHOWN_FRAMES])}")
        parts.append(f"Reproducer, for {finding.crash.harness}: {quoted(bug.reproducer, _LONGEST_TEXT)}")
    elif finding.lead:
        parts.append(f"It was never reproduced. The evidence: {finding.lead.evidence} {finding.lead.why}")
    if finding.file and finding.line:
        first, last = max(1, finding.line - _LINES_AROUND), finding.line + _LINES_AROUND
        with suppress(UsageError):  # The build may have generated the file, which is then not in the source.
            parts.append(reading.read(target, f"{finding.file}:{first}-{last}"))
    return "\n\n".join(parts)


def describe_failure(diff: str, why: str) -> str:
    return f"This earlier fix failed:\n{diff[:_LONGEST_TEXT]}\nWhy: {why[:_LONGEST_TEXT]}"


def describe_fix(number: int, patch: PatchUnderTest, claim: str, source: Path) -> str:
    diff = patch.text.decode(errors="replace")
    # The tree's own tests can read the files that git ignores, and a check may quote what they printed.
    checks = withheld.for_a_model("\n".join(map(str, patch.checks)), source)
    return "\n".join([f"Fix {number}:", masked_code(diff), f"Its author says: {claim}", checks])
