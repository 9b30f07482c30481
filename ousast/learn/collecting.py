"""Brings ground truth into the store, and takes it out again."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.learn.examples import Example
from ousast.learn.repositories import marks_of
from ousast.learn.store import Store
from ousast.learn.truth.boards import from_board
from ousast.learn.truth.fixes import commit_named, from_fix, security_commits
from ousast.learn.truth.imports import from_file
from ousast.sandbox.local import Sandbox
from ousast.settings.table import suggestion
from ousast.source.caps import harmless
from ousast.workspace import Target, Workspace

_BOARD = "board:"


class Added(NamedTuple):
    batches: dict[str, int]
    """How many examples each has."""
    notes: list[str]


class Collector(NamedTuple):
    store: Store
    isolated: bool

    def read_boards(self, workspace: Workspace) -> None:
        for target in workspace.targets().values():
            batch = _BOARD + target.name
            earlier = self.store.batch(batch)
            if set(examples := from_board(target, earlier)) != set(earlier):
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
        """A commit that is in the store stays as it is, since the user may have said more about it."""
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
        return self._keep(found, [tally, *[f"Some may be missing: {gap}."] * bool(gap)])

    def forget(self, batch: str) -> int:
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
