"""Keeps the footprint of each crash, and compares it with the tree that is being run."""

from contextlib import closing
from functools import cached_property

from ousast.board.crashes import Crashes, Entry
from ousast.board.footprint import Footprint, footprint_of
from ousast.board.mending import Change, ReportedChange, TracedChange
from ousast.probe.coverage import places_run
from ousast.probe.prober import Prober, Probing, Trial
from ousast.source import access
from ousast.source.catalog import Catalog
from ousast.source.index import Index
from ousast.source.native import NativeIndex
from ousast.workspace import Target


class Tracer:
    def __init__(self, target: Target, prober: Probing, crashes: Crashes) -> None:
        self._target = target
        self._prober = prober
        self._crashes = crashes
        self._changes: dict[str, Change] = {}

    def record(self, entry: Entry, trial: Trial) -> None:
        """A runner's rejections are too many to be worth a footprint, which takes an index of the whole tree."""
        self._changes.pop(entry.id, None)
        is_worth_it = entry.is_finding or (entry.denial_of_service and isinstance(self._prober, Prober))
        is_wanted = is_worth_it and entry.line and self._is_as_built(trial)
        footprint = footprint_of(trial, self._catalog, self._harness_code(trial)) if is_wanted else None
        self._crashes.save_footprint(entry, footprint.dumps() if footprint else None)

    def change(self, entry: Entry) -> Change:
        if entry.id not in self._changes:
            self._changes[entry.id] = self._compare(entry)
        return self._changes[entry.id]

    def is_mended(self, entry: Entry, trials: list[Trial]) -> bool:
        """Whether the faulty code has changed. The trials are those of its input, none of which showed the fault."""
        change = self.change(entry)
        if change.is_rewritten() or not trials:
            return change.is_rewritten()
        if not (isinstance(self._prober, Prober) and (function := change.function) and (line := change.line)):
            return change.is_mended(reached=None)
        edges = self._prober.edges(trials[0].harness)
        blocks = {place.line for place in edges if place and function.holds(place.file, place.line)}
        if not blocks:
            return False  # The linker has dropped the function, since nothing calls it.
        block = max((start for start in blocks if start <= line), default=min(blocks))
        ran = places_run(edges, [trials[0].execution.hits])
        return change.is_mended(reached=any((place.file, place.line) == (function.file, block) for place in ran))

    def _is_as_built(self, trial: Trial) -> bool:
        """The index is of the user's tree, so it says nothing of a file that was edited since the build."""
        files = {frame.file for frame in trial.crash.frames} if trial.crash else ()
        return all(access.lines(self._prober.tree, file) == access.lines(self._target.source, file) for file in files)

    def _compare(self, entry: Entry) -> Change:
        if stored := self._crashes.footprint(entry):
            return TracedChange(Footprint.loads(stored), self._catalog, self._prober.tree)
        report = self._crashes.folder(entry) / "report.md"
        text = report.read_text(errors="replace") if report.exists() else ""
        return ReportedChange(entry, text, self._catalog, self._prober.tree)

    @cached_property
    def _catalog(self) -> Catalog:
        with closing((NativeIndex if isinstance(self._prober, Prober) else Index)(self._target)) as index:
            index.refresh()
            return Catalog(index, self._prober.tree)

    def _harness_code(self, trial: Trial) -> str:
        if isinstance(self._prober, Prober):
            return "\n".join(access.own_lines(self._prober.build.folder, trial.harness.unit.file))
        return trial.data.decode(errors="replace")
