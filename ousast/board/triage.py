"""Confirms crashes and files them. A model has a say only on the drivers that models write."""

import threading
from contextlib import AbstractContextManager
from typing import NamedTuple

from ousast.board.crashes import Crashes, Entry, Review, Status
from ousast.board.pending import Pending, abandoned
from ousast.probe.build.manifest import DRIVERS, Harness, Origin
from ousast.probe.diagnosis import blame_signature
from ousast.probe.kinds import Reason, is_out_of_bounds
from ousast.probe.prober import CONFIRMING_RUNS, Probing, Trial
from ousast.sandbox.local import remove
from ousast.storage import digest, write_atomically


class Finder(NamedTuple):
    """Who brought an input, and how long they will wait for it to be minimised."""

    name: str
    run: str | None = None
    minimising_seconds: float = 2.0


class Triage:
    def __init__(self, prober: Probing, crashes: Crashes) -> None:
        self._prober = prober
        self._crashes = crashes
        self._filing = threading.RLock()
        self.epoch = digest(prober.key, repr((prober.recipe.suppress, prober.recipe.timeout)))[:16]

    def judge(self, trial: Trial, finder: Finder) -> Trial:
        """Look behind an assertion, and put a low-value crash in the rejected index."""
        if trial.crash and trial.crash.reason is Reason.ASSERTION:
            trial = self._prober.without_assertions(trial)
        if trial.crash and not trial.crash.reason and self.misuse(trial.harness):
            trial = _as_misuse(trial)
        if trial.crash and trial.crash.reason and not self.standing(trial.crash.signature):
            self._file(trial, finder)
        return trial

    def confirm(self, trial: Trial, finder: Finder) -> Trial:
        """Run a crash five more times, and file it unless its bug is known. A flaky one comes back rejected."""
        with self._pending(trial, finder):
            return self._confirm(trial, finder)

    def _confirm(self, trial: Trial, finder: Finder) -> Trial:
        assert trial.crash
        signature = trial.crash.signature
        if len(self._prober.repeat(trial, trial.data, CONFIRMING_RUNS)) < CONFIRMING_RUNS:
            flaky = trial._replace(crash=trial.crash._replace(reason=Reason.FLAKY))
            return flaky if self.standing(signature) else self.judge(flaky, finder)
        if self.is_known(signature, trial.harness):
            return trial
        if trial.harness.origin is Origin.MODEL:
            self._confirm_through_model(trial, finder)
        else:
            # Filed before it is minimised too, so that an interruption loses nothing.
            self._file(trial, finder)
            self._file(self._prober.minimised(trial, finder.minimising_seconds), finder)
        return trial

    def admit(self, trial: Trial, finder: Finder) -> None:
        """For inputs whose verdict no one waits for: a known bug costs nothing more."""
        trial = self.judge(trial, finder)
        if trial.crash and not trial.crash.reason and not self.is_known(trial.crash.signature, trial.harness):
            self.confirm(trial, finder)

    def settle(self, entry: Entry, review: Review, why: str) -> None:
        """File an unverified crash anew, under the verdict on its driver."""
        finder = Finder(entry.found_by, entry.run)
        stored = self._crashes.folder(entry) / "input"
        ((trial,),) = self._prober.run([stored.read_bytes()], self._prober.choose(entry.harness))
        trial = self.judge(trial, finder)
        with self._filing:
            if self._crashes.get(entry.id) != entry:
                return  # A fair harness has confirmed it meanwhile.
            self._crashes.save(entry._replace(review=review, review_why=why))
            if not trial.crash or trial.crash.signature != entry.id:
                return
            self._file(_as_misuse(trial) if review is Review.MISUSE else trial, finder, (review, why))
            for other in self._crashes.all():
                if review is Review.MISUSE and other.status is Status.UNVERIFIED and other.harness == entry.harness:
                    self._withdraw(other)

    def standing(self, signature: str) -> Entry | None:
        entry = self._crashes.get(signature)
        return entry if entry and entry.status is not Status.FIXED else None

    def is_known(self, signature: str, harness: Harness) -> bool:
        """Whether that crash through this harness is no news. Through a fair one, an unverified crash is."""
        entry = self._crashes.get(signature)
        enough = (Status.CONFIRMED, Status.UNVERIFIED) if harness.origin is Origin.MODEL else (Status.CONFIRMED,)
        return bool(entry and entry.status in enough)

    def misuse(self, harness: Harness) -> Entry | None:
        """The rejection in which this harness was judged to misuse the API."""
        is_judged = harness.origin is Origin.MODEL
        return self._crashes.get(blame_signature(harness.name, Reason.MISUSE)) if is_judged else None

    def recheck(self, *, hangs: bool) -> None:
        """Replay what was filed against other builds, and mark as fixed what is gone. Hangs are slow to replay."""
        for path, pending in abandoned(self._crashes.pending):
            if self._prober.answers_for(Origin(pending.origin), pending.harness):
                self._finish_filing(pending)
                path.unlink(missing_ok=True)
        for entry in self._crashes.unchecked_in(self.epoch):
            if self._prober.answers_for(entry.origin, entry.harness) and (hangs or entry.reason is not Reason.HANG):
                self._recheck(entry)

    def _pending(self, trial: Trial, finder: Finder) -> AbstractContextManager[None]:
        assert trial.crash
        harness = trial.harness
        pending = Pending(trial.crash.signature, harness.name, harness.origin, finder.name, finder.run, trial.data)
        return pending.kept_in(self._crashes.pending)

    def _finish_filing(self, pending: Pending) -> None:
        if entry := self.standing(pending.signature):
            self._recheck(entry)  # Its bundle may be partly that of a smaller input.
        own = [harness for harness in self._prober.harnesses if harness.name == pending.harness]
        for trial in self._prober.run([pending.data], own or self._prober.fair)[0]:
            self.admit(trial, Finder(pending.found_by, pending.run))
        with self._filing:
            for folder in self._crashes.stray_folders(pending.signature):
                remove(folder)

    def _recheck(self, entry: Entry) -> None:
        stored, finder = self._crashes.folder(entry) / "input", Finder(entry.found_by, entry.run)
        own = [harness for harness in self._prober.harnesses if harness.name == entry.harness]
        can_show = stored.exists() and set(entry.sanitizers.split()) <= set(self._prober.sanitizers)
        trials = self._prober.run([stored.read_bytes()], own or self._prober.fair)[0] if can_show else []
        crashed = [self.judge(trial, finder) for trial in trials if trial.crash]
        same = [trial for trial in crashed if trial.crash and trial.crash.signature == entry.id]
        if same and entry.reason is not Reason.FLAKY:
            return self._file(same[0], finder)
        for trial in crashed:
            self.admit(trial, finder)
        if not same and any(_is_successor(trial, entry) for trial in crashed):
            return self._withdraw(entry)
        # Only a clean run shows that it is gone, and not without its own harness or for a flaky crash.
        gone = can_show and own and entry.reason is not Reason.FLAKY and all(one.execution.clean for one in trials)
        if (current := self._crashes.get(entry.id)) and current.epoch != self.epoch:
            self._crashes.save(entry._replace(status=Status.FIXED if gone else entry.status, epoch=self.epoch))
        return None

    def _confirm_through_model(self, trial: Trial, finder: Finder) -> None:
        """The fair harnesses get the input before it is filed, so that no check is paid for that they make needless."""
        assert trial.crash
        smallest = self._prober.minimised(trial, finder.minimising_seconds)
        for trials in self._prober.run(list({trial.data, smallest.data}), self._prober.fair):
            for fair in trials:
                self.admit(fair, finder)
        with self._filing:
            if not self.is_known(trial.crash.signature, trial.harness) and not self.misuse(trial.harness):
                self._file(smallest, finder)

    def _withdraw(self, entry: Entry) -> None:
        self._crashes.delete(entry)
        remove(self._crashes.folder(entry))

    def _file(self, trial: Trial, finder: Finder, verdict: tuple[Review, str] | None = None) -> None:
        assert trial.crash
        from ousast.board.write_up import write_up  # Only a new bug pays for this import.

        with self._filing, self._pending(trial, finder):
            earlier = self._crashes.get(trial.crash.signature)
            if earlier and earlier.harness != trial.harness.name:
                remove(self._crashes.folder(earlier) / DRIVERS)
            elif earlier and earlier.review and not verdict:
                verdict = earlier.review, str(earlier.review_why)
            entry = self._entry(trial, finder, *verdict or (None, None))
            folder = self._crashes.folder(entry)
            self._prober.write_bundle(folder, trial)
            write_atomically(folder / "report.md", write_up(entry, trial, self._prober.tree))
            self._crashes.save(entry)
            if earlier and self._crashes.folder(earlier) != folder:
                remove(self._crashes.folder(earlier))

    def _entry(self, trial: Trial, finder: Finder, review: Review | None, why: str | None) -> Entry:
        crash = trial.crash
        assert crash
        is_trusted = trial.harness.origin is not Origin.MODEL or review is Review.SOUND
        return Entry(
            id=crash.signature,
            status=Status.REJECTED if crash.reason else Status.CONFIRMED if is_trusted else Status.UNVERIFIED,
            reason=crash.reason,
            kind=crash.kind,
            access=crash.access,
            function=crash.site and crash.site.function,
            file=crash.site and crash.site.file,
            line=crash.site and crash.site.line,
            frames=crash.functions,
            harness=trial.harness.name,
            origin=trial.harness.origin,
            review=review,
            review_why=why,
            found_by=finder.name,
            run=finder.run,
            sanitizers=" ".join(self._prober.sanitizers),
            epoch=self.epoch,
        )


def _as_misuse(trial: Trial) -> Trial:
    assert trial.crash
    signature = blame_signature(trial.harness.name, Reason.MISUSE)
    return trial._replace(crash=trial.crash._replace(reason=Reason.MISUSE, signature=signature))


def _is_successor(trial: Trial, entry: Entry) -> bool:
    """The same bug under a new signature: its statement was edited or moved, or its excuse has changed."""
    crash = trial.crash
    assert crash
    same_kind = crash.kind == entry.kind or (is_out_of_bounds(crash.kind) and is_out_of_bounds(entry.kind))
    return same_kind and (crash.site and crash.site.function) == entry.function
