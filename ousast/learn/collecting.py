"""Adds examples of code that is known to be flawed or safe to the store, and removes them again.

An example comes from a reproduced crash, a user's decision, a fix commit or a file of labels. It never comes from a
model's verdict.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ousast.board import open_board
from ousast.errors import UsageError
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.decisions import Decision, Decisions, code_of
from ousast.learn.examples import Example, Excerpt, Source, marks_of
from ousast.learn.fix_commits import commit_named, from_fix, security_commits
from ousast.learn.label_files import from_file
from ousast.learn.store import Store
from ousast.runners.harness import Origin
from ousast.sandbox.local import Sandbox
from ousast.settings.table import suggestion
from ousast.source import access
from ousast.source.index import Index
from ousast.text import harmless
from ousast.weaknesses import family_of
from ousast.workspace import Target, Workspace

_BOARD = "board:"
_REPORTED_LINE = re.compile(r"(?m)^[> ] +(\d+)  (.*)$")


class Added(NamedTuple):
    batches: dict[str, int]
    """The number of examples that were added from each file or fix commit."""
    notes: list[str]


class Collector(NamedTuple):
    store: Store
    isolated: bool

    def read_boards(self, workspace: Workspace) -> None:
        """Update the stored examples from each target's reproduced crashes and the findings that the user judged."""
        for target in workspace.targets().values():
            batch = _BOARD + target.name
            earlier = self.store.batch(batch)
            if set(examples := _from_board(target, earlier)) != set(earlier):
                self._mark(target)
                self.store.replace(batch, examples)

    def add_file(self, path: Path) -> Added:
        return self._keep({harmless(f"file:{path.resolve()}"): from_file(path)}, [])

    def add_fix(self, target: Target, rev: str, family: str | None, function: str | None) -> Added:
        sandbox = self._sandbox(target)
        commit = commit_named(target, sandbox, rev)
        examples = from_fix(target, sandbox, commit, family, function)
        self._mark(target)
        return self._keep({f"fix:{target.name}:{commit.hash}": examples}, [])

    def add_history(self, target: Target) -> Added:
        """Add examples from the target's commits whose messages mention security.

        A commit that was added before is left alone, since the user may have named its kind of weakness or its
        function.
        """
        sandbox, known = self._sandbox(target), self.store.batches()
        listed, gap = security_commits(target, sandbox)
        commits = {f"fix:{target.name}:{commit.hash}": commit for commit in listed}
        new, found = [batch for batch in commits if batch not in known], {}
        for batch in new:
            with suppress(UsageError):
                found[batch] = from_fix(target, sandbox, commits[batch])
        self._mark(target)
        tally = (
            f"Commits that speak of security: {len(commits)}. Added before: {len(commits) - len(new)}."
            f" Passed over, for changing too many functions or none: {len(new) - len(found)}."
        )
        return self._keep(found, [tally, f"Some may be missing: {gap}."] if gap else [tally])

    def forget(self, batch: str) -> int:
        """Remove the examples that came from one file or fix commit, and return how many there were."""
        known = {name: count for name, count in self.store.batches().items() if not name.startswith(_BOARD)}
        if batch not in known:
            hint = suggestion(batch, known) if known else "Nothing has been added."
            raise UsageError(f"No file or fix was added as `{batch}`. {hint}")
        self.store.replace(batch, [])
        return known[batch]

    def _keep(self, batches: dict[str, list[Example]], notes: list[str]) -> Added:
        for batch, examples in batches.items():
            self.store.replace(batch, examples)
        return Added({batch: len(examples) for batch, examples in batches.items()}, notes)

    def _mark(self, target: Target) -> None:
        if target.source.is_dir():
            self.store.mark(target.name, marks_of(target, self._sandbox(target)))

    def _sandbox(self, target: Target) -> Sandbox:
        return Sandbox(target.folder / "jobs", isolated=self.isolated)


def _from_board(target: Target, earlier: list[Example]) -> list[Example]:
    """Return examples made from a target's reproduced crashes, and from findings that the user accepted or dismissed.

    A crash that already has an example in `earlier` keeps that example's code, even if the source has changed.
    """
    kept = {example.origin: example.excerpt for example in earlier if example.source is Source.PROOF}
    with closing(open_board(target)) as board:
        decisions = Decisions(target, board).all()
        dismissed = {decision.id for decision in decisions if not decision.accepted}
        proofs = [proof for proof in _proofs(target, Crashes(target, board), kept) if proof.origin not in dismissed]
    return [*proofs, *(_decided(target, decision) for decision in decisions if decision.code.strip())]


def _decided(target: Target, decision: Decision) -> Example:
    family, excerpt = family_of(decision.kind, decision.cwe), Excerpt.of(decision.code, decision.offset)
    return Example(target.name, family, decision.accepted, Source.DECISION, excerpt, decision.id)


def _proofs(target: Target, crashes: Crashes, kept: Mapping[str, Excerpt]) -> Iterator[Example]:
    for crash in filter(_is_proved, crashes.all()):
        if excerpt := kept.get(crash.id) or _code_when_found(target, crash, _reported_lines(target, crash)):
            family = family_of(crash.kind, crash.cwe)
            yield Example(target.name, family, True, Source.PROOF, excerpt, crash.id)


def _is_proved(crash: FiledCrash) -> bool:
    """Return whether a crash is certainly a bug. One through a model's driver is not, as that may misuse the API."""
    return (
        crash.status in (FindingStatus.CONFIRMED, FindingStatus.FIXED)
        and not crash.reason
        and crash.origin is not Origin.MODEL
    )


def _reported_lines(target: Target, crash: FiledCrash) -> dict[int, str]:
    """Return the source lines that a crash's report quotes, by their numbers."""
    with suppress(OSError):
        report = (crash.folder_in(target) / "report.md").read_text(errors="replace")
        where = report.partition("\n## Where\n")[2].partition("\n## ")[0]
        return {int(number): text for number, text in _REPORTED_LINE.findall(where)}
    return {}


def _code_when_found(target: Target, crash: FiledCrash, reported: Mapping[int, str]) -> Excerpt | None:
    """Return the flawed code as it was when the crash was found.

    That is the whole function if the bug is open and the reported lines are unchanged, and otherwise only the reported
    lines.
    """
    if not crash.file or crash.line is None or crash.line not in reported:
        return None
    lines, first = access.lines(target.source, crash.file), min(reported)
    then = Excerpt.of("\n".join(reported.values()), crash.line - first)
    now = Excerpt.of("\n".join(lines[first - 1 : max(reported)]), crash.line - first)
    if crash.status is FindingStatus.FIXED or now != then:
        return then
    with closing(Index(target)) as index:
        index.refresh_for(crash.file)
        function = index.function_at(crash.file, crash.line)
    return Excerpt.of(code_of(lines, function), crash.line - function.first_line) if function else then
