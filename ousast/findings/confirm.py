"""Confirms crashes by running them again, and files them.

No model judges a crash. A model is asked only whether a driver that a model wrote uses the API correctly.
"""

import time

from ousast.findings.crashes import Crashes, DriverVerdict, FiledCrash, FindingStatus
from ousast.findings.filing import Filer, Finder, Pending, abandoned, outranks
from ousast.findings.minimise import minimised
from ousast.findings.sampling import can_be_sampled, first_crash, measure_rate
from ousast.runners.crash import blame_signature
from ousast.runners.harness import Harness, Origin, runner_name
from ousast.runners.runner import Runner, Trial
from ousast.sandbox.local import remove
from ousast.weaknesses import RejectReason, harm

# What the fuzzer saw may be no more than its own wreckage, so looking for it in vain gets only this much time.
_SECONDS_IN_VAIN = 5
_SHARE_IN_VAIN = 0.05


class Confirmer:
    def __init__(self, runner: Runner, crashes: Crashes) -> None:
        self._runner = runner
        self._crashes = crashes
        self._filer = Filer(runner, crashes)
        self._opened = time.monotonic()
        self._seconds_in_vain = 0.0
        self.epoch = self._filer.epoch

    def judge(self, trial: Trial, finder: Finder) -> Trial:
        """Check whether a failed assertion hides a memory bug, and put a low-value crash in the rejected index."""
        if trial.crash and trial.crash.reason is RejectReason.ASSERTION:
            trial = self._runner.without_assertions(trial)
        if trial.crash and not trial.crash.reason and self.misuse(trial.harness):
            trial = _as_misuse(trial)
        if trial.crash and trial.crash.reason:
            entry = self.open_entry(trial.crash.signature)
            if not entry or (entry.unreached and entry.reason):
                self._filer.file(trial, finder)
        return trial

    def confirm(self, trial: Trial, finder: Finder) -> Trial:
        """Run a crash again, and file it unless its bug is known.

        A crash that never shows again is returned as rejected.
        """
        with self._filer.pending(trial, finder):
            return self._confirm(trial, finder)

    def admit(self, trial: Trial, finder: Finder) -> None:
        """Pass a crash through `judge` and `confirm`, for a caller that needs no result. A known bug is skipped."""
        trial = self.judge(trial, finder)
        if trial.crash and not trial.crash.reason and not self._is_known(trial):
            self.confirm(trial, finder)

    def investigate(self, data: bytes, harness: Harness, finder: Finder, *, insist: bool = True) -> Trial:
        """Run an input that was seen to crash, file its crash, and return the trial.

        With `insist`, an input that runs clean is tried many more times, since its fault may be rare.
        """
        ((trial,),) = self._runner.run([data], [harness], is_ours=finder.is_ours)
        started = time.monotonic()
        allowance = _SECONDS_IN_VAIN + _SHARE_IN_VAIN * (started - self._opened)
        if insist and trial.is_clean and self._seconds_in_vain < allowance:
            trial = first_crash(self._runner, data, harness) or trial
            if not trial.crash:
                self._seconds_in_vain += time.monotonic() - started
        self.admit(trial, finder)
        return trial

    def settle(self, entry: FiledCrash, review: DriverVerdict, why: str) -> None:
        """File an unverified crash again, now that a model has judged the driver that it came through."""
        finder = Finder(entry.found_by, entry.run)
        data = (self._crashes.folder(entry) / "input").read_bytes()
        ((trial,),) = self._runner.run([data], self._runner.choose(entry.harness))
        if entry.rate and not trial.crash:
            trial = first_crash(self._runner, data, trial.harness) or trial
        trial = self.judge(trial._replace(rate=entry.rate), finder)
        with self._filer.lock:
            if self._crashes.get(entry.id) != entry:
                return  # A trusted harness has confirmed it meanwhile.
            self._crashes.save(entry._replace(review=review, review_why=why))
            if not trial.crash or trial.crash.signature != entry.signature:
                return
            self._filer.file(_as_misuse(trial) if review is DriverVerdict.MISUSE else trial, finder, (review, why))
            for other in self._crashes.all():
                if (
                    review is DriverVerdict.MISUSE
                    and other.status is FindingStatus.UNVERIFIED
                    and other.harness == entry.harness
                ):
                    self._filer.withdraw(other)

    def open_entry(self, signature: str) -> FiledCrash | None:
        entry = self._crashes.with_signature(signature)
        return entry if entry and entry.status is not FindingStatus.FIXED else None

    def is_known(self, signature: str, kind: str, access: str | None, harness: Harness) -> bool:
        """Return whether this crash is already filed.

        A crash counts as new if it does more harm than the filed one, or the same harm when the filed input has stopped
        working. An unverified crash counts as new when a trusted harness hits it. A crash through a model's driver
        never replaces a confirmed one.
        """
        entry = self._crashes.with_signature(signature)
        if not (entry and entry.is_finding):
            return False
        is_trusted = harness.origin is not Origin.MODEL
        if is_trusted != (entry.status is FindingStatus.CONFIRMED) and harness.name != entry.harness:
            return not is_trusted
        shown, filed = harm(kind, access), harm(entry.kind, entry.access)
        return shown < filed or (shown == filed and not entry.unreached)

    def misuse(self, harness: Harness) -> FiledCrash | None:
        """Return the rejected crash which records that this model-written driver misuses the API, if any."""
        is_judged = harness.origin is Origin.MODEL
        return self._crashes.get(blame_signature(harness.name, RejectReason.MISUSE)) if is_judged else None

    def recheck(self, *, hangs: bool) -> None:
        """Run the inputs of crashes from earlier builds on this build, and mark the mended bugs as fixed.

        Hangs are slow to run, so they are included only if `hangs` is true.
        """
        for path, pending in abandoned(self._crashes.pending):
            if runner_name(pending.origin, pending.harness) == self._runner.name:
                self._finish_filing(pending)
                path.unlink(missing_ok=True)
        for entry in self._crashes.unchecked_in(self.epoch):
            is_due = entry.runner == self._runner.name and (hangs or entry.reason is not RejectReason.HANG)
            if is_due and self._crashes.get(entry.id) == entry:
                self._recheck(entry)

    def _is_known(self, trial: Trial) -> bool:
        assert trial.crash
        return self.is_known(trial.crash.signature, trial.crash.kind, trial.crash.access, trial.harness)

    def _confirm(self, trial: Trial, finder: Finder) -> Trial:
        assert trial.crash
        entry = self.open_entry(trial.crash.signature)
        if self._is_known(trial) and not (entry and entry.rate):
            return trial
        rate = measure_rate(self._runner, trial)
        trial = trial._replace(rate=rate.unless_steady())
        assert trial.crash
        if trial.rate and not (rate.crashed and can_be_sampled(trial.harness)):
            flaky = trial._replace(crash=trial.crash._replace(reason=RejectReason.FLAKY), rate=None)
            return flaky if entry else self.judge(flaky, finder)
        if trial.harness.origin is Origin.MODEL:
            self._confirm_through_model(trial, finder)
        elif self._file_if_better(trial, finder) and not trial.rate:
            # Filed before it is minimised too, so that an interruption loses nothing.
            smallest = minimised(self._runner, trial, finder.minimising_seconds)
            with self._filer.lock:
                if not ((filed := self.open_entry(trial.crash.signature)) and outranks(filed, trial.crash)):
                    self._filer.file(smallest, finder)
        return trial

    def _file_if_better(self, trial: Trial, finder: Finder) -> bool:
        """File the crash if it is new, or if its input always crashes and the filed one only sometimes does."""
        assert trial.crash
        with self._filer.lock:
            entry = self.open_entry(trial.crash.signature)
            is_steadier = entry and entry.rate and not trial.rate and not outranks(entry, trial.crash)
            if is_better := bool(is_steadier or not self._is_known(trial)):
                self._filer.file(trial, finder)
        return is_better

    def _finish_filing(self, pending: Pending) -> None:
        if entry := self.open_entry(pending.signature):
            self._recheck(entry)  # Its bundle may be partly that of a smaller input.
        own = [harness for harness in self._runner.harnesses if harness.name == pending.harness]
        for harness in own or self._runner.trusted:
            self.investigate(pending.data, harness, Finder(pending.found_by, pending.run))
        with self._filer.lock:
            for folder in self._crashes.stray_folders(self._crashes.id_for(pending.signature)):
                remove(folder)

    def _recheck(self, entry: FiledCrash) -> None:
        from ousast.findings.rechecking import Rechecker  # Only a new build pays for this import.

        Rechecker(self._runner, self._crashes, self._filer, self.judge, self.admit).recheck(entry)

    def _confirm_through_model(self, trial: Trial, finder: Finder) -> None:
        """File a crash that came through a model's driver, after trying its input on the other, trusted harnesses.

        If one of those shows the crash too, no model has to judge the driver.
        """
        smallest = trial if trial.rate else minimised(self._runner, trial, finder.minimising_seconds)
        for trials in self._runner.run(list({trial.data, smallest.data}), self._runner.trusted):
            for trusted in trials:
                self.admit(trusted, finder)
        with self._filer.lock:
            if not self._is_known(trial) and not self.misuse(trial.harness):
                self._filer.file(smallest, finder)


def _as_misuse(trial: Trial) -> Trial:
    assert trial.crash
    signature = blame_signature(trial.harness.name, RejectReason.MISUSE)
    return trial._replace(crash=trial.crash._replace(reason=RejectReason.MISUSE, signature=signature))
