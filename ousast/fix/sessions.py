"""The three short conversations of a fix: its author's, its adversary's and the judge's."""

import os
from collections.abc import Callable, Sequence
from typing import Annotated

from ousast.agents import prompts, toolbox, tools
from ousast.agents.probing import generate
from ousast.agents.shown import Shown
from ousast.agents.tool_context import ToolContext
from ousast.errors import UsageError
from ousast.fix.gates import Gates, PatchUnderTest
from ousast.fix.patch import FileChange, as_patch
from ousast.models.conversation import UNANSWERED, Finish
from ousast.models.launch import Launch
from ousast.source import access
from ousast.source.caps import clip

ANGLES = ("guard", "cause", "siblings")

_AUTHOR_TURNS = 12
_ADVERSARY_TURNS = 6
_JUDGE_TURNS = 2
_LONGEST_REMARK = 600
_LAST_TURN = "One turn is left. Finish now."


class Aborted(Exception):
    """The model did not come to an answer."""


class FixContext(ToolContext):
    def __init__(self, gates: Gates) -> None:
        super().__init__(gates.target, "fixer")
        self.sandbox = gates.sandbox
        self.remark: str | None = None
        """Set by the tool that ends the conversation."""
        self._shown = Shown()

    def unseen(self, text: str) -> str:
        return self._shown.take(text)

    def end(self, remark: str) -> str:
        self.remark = clip(" ".join(remark.split()), _LONGEST_REMARK)
        return "Recorded."


class Author(FixContext):
    def __init__(self, gates: Gates) -> None:
        super().__init__(gates)
        self.changes: dict[str, FileChange] = {}
        self.missed_an_edit = False

    def write(self, launch: Launch, briefing: str, angle: str) -> bytes:
        offered: list[Callable[..., str]] = [tools.read, tools.search, edit, submit]
        _converse(launch, self, ["fix/author", f"fix/angles/{angle}"], offered, briefing, _AUTHOR_TURNS)
        return as_patch(self.changes)


class Adversary(FixContext):
    def __init__(self, gates: Gates, candidate: PatchUnderTest) -> None:
        super().__init__(gates)
        self.candidate = candidate
        self.inputs = 0

    def challenge(self, launch: Launch, briefing: str) -> str:
        offered: list[Callable[..., str]] = [tools.read, tools.search, *[attack] * self.candidate.can_run, conclude]
        _converse(launch, self, ["fix/adversary"], offered, briefing, _ADVERSARY_TURNS)
        return self.remark or ""


class PatchJudge(FixContext):
    def __init__(self, gates: Gates, branches: Sequence[int]) -> None:
        super().__init__(gates)
        self.choices = {str(number): number for number in branches}
        self.chosen: int | None = None

    def decide(self, launch: Launch, briefing: str) -> str:
        _converse(launch, self, ["fix/judge"], [choose], briefing, _JUDGE_TURNS)
        return self.remark or ""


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
    details = [trial.detail for trial in context.candidate.attack(inputs) if trial.detail]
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


def _converse(
    launch: Launch,
    context: FixContext,
    texts: Sequence[str],
    offered: Sequence[Callable[..., str]],
    brief: str,
    turns: int,
) -> None:
    conversation, record = prompts.opening(texts[0], offered, *texts[1:]), launch.record
    conversation.add_user(brief)
    record.turn_soft_cap, record.outcome, reminded = turns, "unfinished", False
    while record.turns < turns:
        reply = launch.ask(conversation)
        if reply.finish is not Finish.STOP:
            record.outcome = reply.finish
            raise Aborted(UNANSWERED[reply.finish])
        if not reply.tool_calls:
            if reminded:
                raise Aborted("The model stopped without an answer.")
            reminded = True
            conversation.add_user(f"End with a call of `{offered[-1].__name__}`.")
        results = toolbox.answer_all(context, reply, {tool.__name__: tool for tool in offered})
        if context.remark is not None:
            record.outcome = "answered"
            return
        toolbox.hand_back(conversation, reply, results, [_LAST_TURN] * (record.turns == turns - 1))
    record.turn_capped = True
    raise Aborted("The model used up its turns.")
