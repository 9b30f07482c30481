"""Records the code that each crash came through, and later compares it with the tree to tell whether it was mended."""

from contextlib import closing
from functools import cached_property

from ousast.findings.crashes import Crashes, FiledCrash
from ousast.findings.mending import Footprint, ReportedChange, SiteChange, TracedChange, footprint_of
from ousast.runners.native.edges import places_run
from ousast.runners.native.runner import NativeRunner
from ousast.runners.runner import Runner, Trial
from ousast.source import access
from ousast.source.c.reader import CFacts
from ousast.source.diffs.catalog import Catalog
from ousast.source.index import Index


class FixTracker:
    def __init__(self, runner: Runner, crashes: Crashes) -> None:
        self._target = runner.target
        self._runner = runner
        self._crashes = crashes
        self._changes: dict[str, SiteChange] = {}

    def record(self, entry: FiledCrash, trial: Trial) -> None:
        """Save a copy of the code that the crash came through, so that a later fix can be recognised.

        That needs an index of the whole tree, so it is skipped for most rejected crashes.
        """
        self._changes.pop(entry.id, None)
        is_worth_it = entry.is_finding or (entry.denial_of_service and isinstance(self._runner, NativeRunner))
        is_wanted = is_worth_it and entry.line and self._is_as_built(trial)
        footprint = footprint_of(trial, self._catalog, self._harness_code(trial)) if is_wanted else None
        self._crashes.save_footprint(entry, footprint.dumps() if footprint else None)

    def change(self, entry: FiledCrash) -> SiteChange:
        if entry.id not in self._changes:
            self._changes[entry.id] = self._compare(entry)
        return self._changes[entry.id]

    def is_mended(self, entry: FiledCrash, trials: list[Trial]) -> bool:
        """Return whether the code has changed in a way that explains why the crash is gone.

        `trials` are new runs of the crash's input, none of which showed the fault.
        """
        change = self.change(entry)
        if change.is_rewritten() or not trials:
            return change.is_rewritten()
        if not (isinstance(self._runner, NativeRunner) and (function := change.function) and (line := change.line)):
            return change.is_mended(reached=None)
        edges = self._runner.edges(trials[0].harness)
        blocks = {place.line for place in edges if place and function.holds(place.file, place.line)}
        if not blocks:
            return False  # The linker has dropped the function, since nothing calls it.
        block = max((start for start in blocks if start <= line), default=min(blocks))
        ran = places_run(edges, [trials[0].hits])
        return change.is_mended(reached=any((place.file, place.line) == (function.file, block) for place in ran))

    def _is_as_built(self, trial: Trial) -> bool:
        """Return whether the files on the crash's stack are the same in the user's tree as in the copy that was built.

        If they are not, the stack's line numbers do not fit the source index, which describes the user's tree.
        """
        files = {frame.file for frame in trial.crash.frames} if trial.crash else ()
        return all(access.lines(self._runner.tree, file) == access.lines(self._target.source, file) for file in files)

    def _compare(self, entry: FiledCrash) -> SiteChange:
        if stored := self._crashes.footprint(entry):
            return TracedChange(Footprint.loads(stored), self._catalog, self._runner.tree)
        report = self._crashes.folder(entry) / "report.md"
        text = report.read_text(errors="replace") if report.exists() else ""
        return ReportedChange(entry, text, self._catalog, self._runner.tree)

    @cached_property
    def _catalog(self) -> Catalog:
        with closing((CFacts if isinstance(self._runner, NativeRunner) else Index)(self._target)) as index:
            index.refresh()
            return Catalog(index, self._runner.tree)

    def _harness_code(self, trial: Trial) -> str:
        if trial.harness.file:
            return "\n".join(access.own_lines(self._runner.tree.parent, trial.harness.file))
        return trial.data.decode(errors="replace")
