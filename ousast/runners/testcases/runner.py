"""The Runner of every language but C and C++."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

from ousast.errors import BuildFailed
from ousast.runners.harness import Delivery, Harness
from ousast.runners.measured import Measured
from ousast.runners.runner import Reach, ReachMeter, Reproducer, Runner, Trace, Trial
from ousast.runners.testcases.execution import DETAIL_WIDTH, Executor
from ousast.runners.testcases.language import Language, language_named
from ousast.runners.testcases.staging import StagedTree, staged
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import TargetSettings
from ousast.source.caps import clip
from ousast.source.facts import bare_name
from ousast.storage import digest, write_atomically
from ousast.text import Say
from ousast.weaknesses import RejectReason
from ousast.workspace import Target

_ENDLESS = (RejectReason.HANG, RejectReason.MEMORY)


@contextmanager
def open_language(
    name: str, target: Target, settings: TargetSettings, sandbox: Sandbox, say: Say
) -> Iterator["TestcaseRunner"]:
    language = language_named(name, target, settings)
    with staged(language, sandbox, say) as stage:
        yield TestcaseRunner(language, stage, sandbox)


class TestcaseRunner(Runner):
    """Runs testcases for one language. Methods do their own imports, so that the `probe` command starts quickly."""

    def __init__(self, language: Language, stage: StagedTree, sandbox: Sandbox) -> None:
        self.name = language.name
        self.language = language
        self.stage = stage
        self.target = language.target
        self.settings = language.settings
        self.sandbox = sandbox
        self.key = stage.folder.name + repr(self.settings.runner.crash)
        self.tree = stage.tree
        self.notes = []
        self.executor = Executor(language, stage, sandbox, self.settings.timeout)

    @property
    def harnesses(self) -> Sequence[Harness]:
        return [self.executor.harness]

    def covers(self, file: str) -> bool:
        return self.language.covers(file)

    def run(
        self, inputs: Sequence[bytes], harnesses: Sequence[Harness], *, watch: str | None = None, is_ours: bool = False
    ) -> list[list[Trial]]:
        return in_parallel(lambda data: [self._checked(*self.executor.run(data, 1, watch), is_ours=is_ours)], inputs)

    def rerun(self, trial: Trial, inputs: Sequence[bytes]) -> list[Trial]:
        # Copies of one testcase are compiled only once.
        return [again for data, copies in groupby(inputs) for again in self.executor.run(data, len(list(copies)))]

    def watchable(self, want: str | None) -> str | None:
        is_function = want and not want.rpartition(":")[2].isdigit()
        return want if is_function and self.language.oracle else None

    def reach_meter(self, want: str, harnesses: Sequence[Harness]) -> ReachMeter:
        name = bare_name(want)

        def measure(data: bytes, traces: Sequence[Trace]) -> Reach:
            (trace,) = traces
            is_watched = trace.watched and bare_name(trace.watched) == name
            reached = name in map(bare_name, trace.frames) or (trace.has_run_watched if is_watched else None)
            may_call_it = self.language.delivery is not Delivery.SCRIPT or name.encode() in data
            return Reach(reached, want if reached else None, is_likely=may_call_it and not trace.watched)

        return measure

    def learn_from(self, results: Sequence[Sequence[Trial]], *, in_audit: bool) -> None:
        if in_audit and self.language.oracle:
            from ousast.runners.testcases.marker_search import MarkerSearch

            ended = [trial.data for (trial,) in results if not trial.crash or trial.crash.reason not in _ENDLESS]
            MarkerSearch(self.executor, self.sandbox).measure(ended)

    def reproducer(self, trial: Trial) -> Reproducer:
        from ousast.runners.testcases.reproducer import reproducer

        return reproducer(self.language, self.tree, trial)

    def lines_run(self) -> Measured:
        from ousast.source.index import Index
        from ousast.source.polyglot.model import MODULE_CODE

        with closing(Index(self.target)) as index:
            return self.stage.lines_run(
                self.language, lambda: (one for one in index.functions() if one.name != MODULE_CODE)
            )

    def _checked(self, trial: Trial, *, is_ours: bool) -> Trial:
        """Return the trial, with its crash rejected if the testcase forged it."""
        if not trial.crash or trial.crash.reason or self._seal(trial).exists():
            return trial
        from ousast.runners.testcases.checking import doubt

        try:
            why = None if is_ours else doubt(self.executor, trial)
        except BuildFailed as error:
            cause = f"its crash could not be checked, as the tree did not build again: {error}"
            return self.executor.not_run(trial.data, cause)
        if not why:
            write_atomically(self._seal(trial), "")
            return trial
        crash = self.executor.classifier.crash(trial.crash.kind, trial.crash.frames, RejectReason.TESTCASE)
        return trial._replace(crash=crash._replace(log=trial.crash.log), detail=clip(why, DETAIL_WIDTH))

    def _seal(self, trial: Trial) -> Path:
        """Return the path of the empty file that records that this crash was checked and is not forged.

        The path depends only on the testcase and the crash's signature, so the record survives edits to the source.
        """
        assert trial.crash
        return self.stage.folder.parent / "real" / digest(trial.data, trial.crash.signature)
