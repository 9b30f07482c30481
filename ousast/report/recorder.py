"""What an audit leaves behind for the reports: the baseline, the journal and the page."""

from collections.abc import Callable

from ousast.findings.baseline import Baseline
from ousast.findings.results import Results
from ousast.report.journal import Journalist
from ousast.report.latest_run import LatestRun
from ousast.report.state import AuditState
from ousast.runs.attribution import attribution
from ousast.runs.run import Run
from ousast.storage import write_atomically

_PAGE = "report.html"


class Recorder:
    def __init__(self, run: Run, since: str | None, *, is_replay: bool) -> None:
        """A replay keeps to its own folder, and leaves the target's page and baseline as they are."""
        self._folder = run.folder
        self._is_replay = is_replay
        self._journalist = Journalist(run.folder, since)
        self.follow = self._journalist.follow

    def begin(self, state: AuditState) -> None:
        if not self._is_replay:
            Baseline.load(state.target).begin(state.run, _ids(state.results)).save(state.target)
        self.follow(state)

    def end(self, state: AuditState, say: Callable[[str], None]) -> AuditState:
        """Once the Run is finished. The state gains its gaps and its page."""
        from ousast.report.page import page  # Only the end of an audit pays for the template engine.

        target = state.target
        folders = [self._folder] if self._is_replay else [self._folder, target.folder]
        night = LatestRun(state.results, self._journalist.entry(state), attribution(target.workspace, state.run))
        state = state._replace(gaps=[*night.gaps()])
        try:
            if not self._is_replay:
                Baseline.load(target)._replace(after=_ids(state.results)).save(target)
            self._journalist.write(state)
            content = page(night).encode()
            for folder in folders:
                write_atomically(folder / _PAGE, content)
        except Exception as error:  # The findings are filed, and the summary is still to be shown.
            say(f"The report could not be written: {error}. `ousast report` tries again.")
            return state
        return state._replace(page=folders[-1] / _PAGE)


def _ids(results: Results) -> tuple[str, ...]:
    return tuple(item.id for item in results.findings)
