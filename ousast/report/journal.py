"""What a Run writes down as it goes, so that a report can be made at any moment, by another process too."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.report.examination import Examination
from ousast.report.state import AuditState, HarnessState

MOST_SAMPLES = 240
_FILE = "journal.json"
_LONGEST_PAUSE_SECONDS = 10


class ProgressSample(NamedTuple):
    seconds: float
    edges: int | None
    tokens: int
    usd: float | None


class Journal(NamedTuple):
    since: str | None
    scope: list[str] | None
    """With --since, the ids of the leads that the Run is about."""
    bill: str
    harnesses: list[HarnessState]
    notes: list[str]
    samples: list[ProgressSample]
    target: str | None = None
    before: Sequence[str] | None = None
    """The ids of the findings that stood before the Run."""
    examination: Examination | None = None
    """None until the Run has ended."""

    @classmethod
    def load(cls, run_folder: Path) -> "Journal | None":
        try:
            stored = cls(**formats.load(run_folder / _FILE, formats.JOURNAL))
            return stored._replace(
                harnesses=list(map(HarnessState._make, stored.harnesses)),
                samples=list(map(ProgressSample._make, stored.samples)),
                examination=stored.examination and Examination.restored(stored.examination),
            )
        except (OSError, ValueError, TypeError):
            return None


class Journalist:
    def __init__(self, run_folder: Path, since: str | None) -> None:
        self._file = run_folder / _FILE
        self._since = since
        earlier = Journal.load(run_folder)
        self._samples = earlier.samples if earlier else []
        self._due = 0.0

    def follow(self, state: AuditState) -> None:
        """May be called often. A full disk costs the charts, and not the night."""
        if state.elapsed >= self._due:
            self._due = state.elapsed + min(max(1.0, state.elapsed / MOST_SAMPLES), _LONGEST_PAUSE_SECONDS)
            with suppress(OSError):
                self.write(state)

    def write(self, state: AuditState) -> None:
        formats.save(self._file, formats.JOURNAL, self.entry(state)._asdict())

    def entry(self, state: AuditState) -> Journal:
        now = ProgressSample(round(state.elapsed, 1), state.edges, state.spend.tokens, state.spend.usd)
        self._samples = _thinned([*(sample for sample in self._samples if sample.seconds < now.seconds), now])
        scope = None if state.results.scope is None else sorted(state.results.scope)
        examination = state.examination if state.stop_reason else None
        target, before = state.target.name, state.results.before
        return Journal(
            self._since, scope, state.bill, state.harnesses, state.notes, self._samples, target, before, examination
        )


def _thinned(samples: list[ProgressSample]) -> list[ProgressSample]:
    """Drops the sample whose neighbours are closest, so the rest stay spread over the whole Run."""
    if len(samples) > MOST_SAMPLES:
        del samples[min(range(1, len(samples) - 1), key=lambda at: samples[at + 1].seconds - samples[at - 1].seconds)]
    return samples
