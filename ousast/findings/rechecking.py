"""Runs a filed input on a new build, and decides whether its bug is still there, has moved, or is fixed."""

from collections.abc import Callable
from typing import NamedTuple

from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.filing import MILDER_INPUT, Filer, Finder, is_alike, is_same_kind, outranks
from ousast.findings.sampling import first_crash, measure_rate
from ousast.runners.harness import Harness
from ousast.runners.rate import CONFIRMING_RUNS, SAMPLED_RUNS, tries_for
from ousast.runners.runner import Runner, Trial
from ousast.source.facts import bare_name
from ousast.weaknesses import EXHAUSTION, PROPERTY_VIOLATION, RejectReason


class Rechecker(NamedTuple):
    runner: Runner
    crashes: Crashes
    filer: Filer
    judge: Callable[[Trial, Finder], Trial]
    admit: Callable[[Trial, Finder], None]

    def recheck(self, entry: FiledCrash) -> None:
        finder = Finder(entry.found_by, entry.run)
        can_show = set(entry.sanitizers.split()) <= set(self.runner.sanitizers)
        if not (can_show and (self.crashes.folder(entry) / "input").exists()):
            return self._save(entry)
        own = [harness for harness in self.runner.harnesses if harness.name == entry.harness]
        trials = self._run_again(entry, own)
        # A renamed entry has to take its new signature before `judge` can file that as news.
        if renamed := next((trial for trial in trials if self._is_renamed(trial, entry)), None):
            assert renamed.crash
            self.crashes.save(entry := entry._replace(signature=renamed.crash.signature))
        crashed = [self.judge(trial, finder) for trial in trials if trial.crash]
        same = [trial for trial in crashed if trial.crash and trial.crash.signature == entry.signature]
        if same and entry.reason is not RejectReason.FLAKY:
            return self._refile(entry, same, finder)
        for trial in crashed:
            self.admit(trial, finder)
        if entry.reason is RejectReason.FLAKY or entry.status is FindingStatus.FIXED:
            return self._save(entry)
        return self._settle(entry, trials if own else [], crashed, is_clean=all(map(_is_clean, trials)))

    def _run_again(self, entry: FiledCrash, own: list[Harness]) -> list[Trial]:
        """Run the filed crash's inputs.

        If none crashes, try several more times, since the fault may be intermittent.
        """
        paths = [self.crashes.folder(entry) / name for name in ("input", MILDER_INPUT)]
        inputs = [path.read_bytes() for path in paths if path.exists()]
        trials = [trial for trials in self.runner.run(inputs, own or self.runner.trusted) for trial in trials]
        if entry.status is not FindingStatus.FIXED and trials and all(trial.is_clean for trial in trials):
            is_unsteady = entry.rate or entry.reason is RejectReason.FLAKY
            runs = max(tries_for(entry.rate), SAMPLED_RUNS) if is_unsteady else CONFIRMING_RUNS
            for harness in own or (self.runner.trusted if is_unsteady else []):
                if crashed := first_crash(self.runner, inputs[0], harness, runs):
                    return [crashed._replace(rate=entry.rate or measure_rate(self.runner, crashed).unless_steady())]
        is_excused = entry.reason is not None
        return [trial if is_excused else self._behind_assertion(trial)._replace(rate=entry.rate) for trial in trials]

    def _behind_assertion(self, trial: Trial) -> Trial:
        is_assertion = trial.crash and trial.crash.reason is RejectReason.ASSERTION
        return self.runner.without_assertions(trial) if is_assertion else trial

    def _is_renamed(self, trial: Trial, entry: FiledCrash) -> bool:
        crash = trial.crash
        if not (crash and crash.site and is_alike(crash, entry)) or self.crashes.with_signature(crash.signature):
            return False
        change = self.filer.tracer.change(entry)
        if entry.reason is RejectReason.HANG and change.function:  # It is caught on another line of its loop each time.
            return change.function.holds(crash.site.file, crash.site.line)
        return change.is_same_statement(crash.site)

    def _refile(self, entry: FiledCrash, same: list[Trial], finder: Finder) -> None:
        """File the crash again, now that it has shown on the new build.

        If it was filed as a bad write and now shows only as a bad read, it stays a write unless its code was mended.
        """
        trial = next((one for one in same if one.crash and not outranks(entry, one.crash)), same[0])
        assert trial.crash
        is_milder = entry.is_finding and outranks(entry, trial.crash)
        if is_milder and not self.filer.tracer.is_mended(entry, same):
            return self._save(entry._replace(unreached=True))
        if trial.rate and entry.rate:
            rate = measure_rate(self.runner, trial)
            trial = trial._replace(rate=rate.unless_steady() if rate.crashed else entry.rate)
        return self.filer.file(trial, finder, over=entry)

    def _settle(self, entry: FiledCrash, own: list[Trial], crashed: list[Trial], *, is_clean: bool) -> None:
        """Decide whether a filed crash that no longer shows is fixed.

        `own` are the new runs on its original harness.
        """
        if any(self._is_superseded(trial, entry) for trial in crashed):
            return self.filer.withdraw(entry)
        # Without a place in the tree, a clean run is all the evidence that there can be.
        is_placed = entry.line and entry.kind != PROPERTY_VIOLATION
        is_mended = self.filer.tracer.is_mended(entry, own) if is_placed else bool(own)
        if is_mended and is_clean:
            return self._save(entry._replace(status=FindingStatus.FIXED, unreached=False))
        return self._save((self._relocated(entry) if is_placed else entry)._replace(unreached=not is_mended))

    def _relocated(self, entry: FiledCrash) -> FiledCrash:
        """Return the entry with the place where its statement lies today, as found from the source alone."""
        change = self.filer.tracer.change(entry)
        if not (change.function and change.line and entry.function):
            return entry
        word = bare_name(entry.function)
        name = entry.function.removesuffix(word) + change.function.word if word.isidentifier() else entry.function
        return entry._replace(function=name, file=change.function.file, line=change.line)

    def _is_superseded(self, trial: Trial, entry: FiledCrash) -> bool:
        """Return whether the same bug is now filed under another signature, as after an edit of its statement."""
        crash = trial.crash
        assert crash
        if not (crash.site and entry.function):
            is_same_limit = crash.reason in EXHAUSTION and entry.reason is RejectReason.MEMORY
            return not (crash.site or entry.function) and (is_same_limit or is_same_kind(crash, entry))
        if not is_same_kind(crash, entry):
            return False
        change = self.filer.tracer.change(entry)
        if crash.site.function != entry.function:
            return is_alike(crash, entry) and change.is_same_statement(crash.site)
        return change.is_same_statement(crash.site) or change.is_rewritten()

    def _save(self, entry: FiledCrash) -> None:
        """Save the crash as checked on this build, unless it has already been filed again on this build."""
        if (current := self.crashes.get(entry.id)) and current.epoch != self.filer.epoch:
            self.crashes.save(entry._replace(epoch=self.filer.epoch))


def _is_clean(trial: Trial) -> bool:
    """Return whether the run showed no bug. A deliberate exception is none, since fixes reject inputs that way."""
    return trial.is_clean or bool(trial.crash and trial.crash.reason is RejectReason.DELIBERATE)
