"""Writes an audit's files for later reports: the ids of the findings before and after, the journal and the page."""

from contextlib import suppress

from ousast.findings.results import Baseline, Results
from ousast.report.journal import Journal, LatestRun, ProgressSample
from ousast.report.state import AuditState
from ousast.runs.attribution import attribution
from ousast.runs.run import Run
from ousast.storage import write_atomically
from ousast.text import Say

MOST_SAMPLES = 240
_LONGEST_PAUSE_SECONDS = 10
_PAGE = "report.html"


class Recorder:
    def __init__(self, run: Run, since: str | None, *, is_replay: bool) -> None:
        """With `is_replay`, write only to the Run's folder, and leave the target's report and baseline as they are."""
        self._folder = run.folder
        self._since = since
        self._is_replay = is_replay
        earlier = Journal.load(run.folder)
        self._samples = earlier.samples if earlier else []
        self._due = 0.0

    def begin(self, state: AuditState) -> None:
        if not self._is_replay:
            Baseline.load(state.target).begin(state.run, _ids(state.results)).save(state.target)
        self.follow(state)

    def follow(self, state: AuditState) -> None:
        """Add a sample of the audit's progress to the journal, if one is due.

        A failed write, as on a full disk, is ignored: it only leaves the report's charts incomplete.
        """
        if state.elapsed >= self._due:
            self._due = state.elapsed + min(max(1.0, state.elapsed / MOST_SAMPLES), _LONGEST_PAUSE_SECONDS)
            with suppress(OSError):
                self.journal(state).save(self._folder)

    def journal(self, state: AuditState) -> Journal:
        now = ProgressSample(round(state.elapsed, 1), state.edges, state.spend.tokens, state.spend.usd)
        self._samples = _thinned([*(sample for sample in self._samples if sample.seconds < now.seconds), now])
        scope = None if state.results.scope is None else sorted(state.results.scope)
        examination = state.examination if state.stop_reason else None
        target, before = state.target.name, state.results.before
        return Journal(
            self._since, scope, state.bill, state.harnesses, state.notes, self._samples, target, before, examination
        )

    def end(self, state: AuditState, say: Say) -> AuditState:
        """Write the final journal and HTML report of a finished Run. Return `state` with `gaps` and `page` set."""
        from ousast.report.page import page  # Only the end of an audit pays for the template engine.

        target = state.target
        folders = [self._folder] if self._is_replay else [self._folder, target.folder]
        audit = LatestRun(state.results, self.journal(state), attribution(target.workspace, state.run))
        state = state._replace(gaps=[*audit.gaps()])
        try:
            if not self._is_replay:
                Baseline.load(target)._replace(after=_ids(state.results)).save(target)
            self.journal(state).save(self._folder)
            content = page(audit).encode()
            for folder in folders:
                write_atomically(folder / _PAGE, content)
        except Exception as error:  # The findings are filed, and the summary is still to be shown.
            say(f"The report could not be written: {error}. `ousast report` tries again.")
            return state
        return state._replace(page=folders[-1] / _PAGE)


def _thinned(samples: list[ProgressSample]) -> list[ProgressSample]:
    """If there are too many samples, drop the one whose neighbours are closest, so the rest span the Run evenly."""
    if len(samples) > MOST_SAMPLES:
        del samples[min(range(1, len(samples) - 1), key=lambda at: samples[at + 1].seconds - samples[at - 1].seconds)]
    return samples


def _ids(results: Results) -> tuple[str, ...]:
    return tuple(finding.id for finding in results.open_findings)
