"""Confirms crashes and files them. No model has a say in it."""

from typing import NamedTuple

from ousast.board.crashes import Crashes, Entry, Status
from ousast.probe.diagnosis import Reason, is_out_of_bounds
from ousast.probe.prober import CONFIRMING_RUNS, Prober, Trial
from ousast.sandbox.local import remove
from ousast.storage import digest, write_atomically


class Finder(NamedTuple):
    """Who brought an input, and how long they will wait for it to be minimised."""

    name: str
    run: str | None = None
    minimising_seconds: float = 2.0


class Triage:
    def __init__(self, prober: Prober, crashes: Crashes) -> None:
        self._prober = prober
        self._crashes = crashes
        self.epoch = digest(prober.build.key, repr((prober.recipe.suppress, prober.recipe.timeout)))[:16]

    def judge(self, trial: Trial, finder: Finder) -> Trial:
        """Look behind an assertion, and put a low-value crash in the rejected index."""
        if trial.crash and trial.crash.reason is Reason.ASSERTION:
            trial = self._prober.without_assertions(trial)
        if trial.crash and trial.crash.reason and not self.standing(trial.crash.signature):
            self._file(trial, finder)
        return trial

    def confirm(self, trial: Trial, finder: Finder) -> Trial:
        """Run a crash five more times, and file it unless its bug is known. A flaky one comes back rejected."""
        assert trial.crash
        signature = trial.crash.signature
        if len(self._prober.repeat(trial, trial.data, CONFIRMING_RUNS)) < CONFIRMING_RUNS:
            flaky = trial._replace(crash=trial.crash._replace(reason=Reason.FLAKY))
            return flaky if self.standing(signature) else self.judge(flaky, finder)
        if not self.finding(signature):
            # Filed before it is minimised too, so that an interruption loses nothing.
            self._file(trial, finder)
            self._file(self._prober.minimised(trial, finder.minimising_seconds), finder)
        return trial

    def admit(self, trial: Trial, finder: Finder) -> None:
        """For inputs whose verdict no one waits for: a known bug costs nothing more."""
        trial = self.judge(trial, finder)
        if trial.crash and not trial.crash.reason and not self.finding(trial.crash.signature):
            self.confirm(trial, finder)

    def standing(self, signature: str) -> Entry | None:
        entry = self._crashes.get(signature)
        return entry if entry and entry.status is not Status.FIXED else None

    def finding(self, signature: str) -> Entry | None:
        entry = self._crashes.get(signature)
        return entry if entry and entry.is_finding else None

    def recheck(self, *, hangs: bool) -> None:
        """Replay what was filed against other builds, and mark as fixed what is gone. Hangs are slow to replay."""
        harnesses = {harness.name: harness for harness in self._prober.harnesses}
        for entry in self._crashes.unchecked_in(self.epoch):
            if entry.reason is Reason.HANG and not hangs:
                continue
            stored = self._crashes.folder(entry) / "input"
            if not stored.exists() or not set(entry.sanitizers.split()) <= set(self._prober.recipe.sanitizers):
                self._crashes.save(entry._replace(epoch=self.epoch))
                continue
            ways = [harnesses[entry.harness]] if entry.harness in harnesses else self._prober.choose(None)
            finder = Finder(entry.found_by, entry.run)
            (trials,) = self._prober.run([stored.read_bytes()], ways)
            crashed = [self.judge(trial, finder) for trial in trials if trial.crash]
            same = [trial for trial in crashed if trial.crash and trial.crash.signature == entry.id]
            if same and entry.reason is not Reason.FLAKY:
                self._file(same[0], finder)
                continue
            for trial in crashed:
                self.admit(trial, finder)
            if not same and any(_is_successor(trial, entry) for trial in crashed):
                self._crashes.delete(entry)
                remove(stored.parent)
            elif (current := self._crashes.get(entry.id)) and current.epoch != self.epoch:
                # Without its harness, or for a flaky crash, a clean run shows nothing.
                gone = entry.harness in harnesses and entry.reason is not Reason.FLAKY
                self._crashes.save(entry._replace(status=Status.FIXED if gone else entry.status, epoch=self.epoch))

    def _file(self, trial: Trial, finder: Finder) -> None:
        crash = trial.crash
        assert crash
        entry = Entry(
            id=crash.signature,
            status=Status.REJECTED if crash.reason else Status.CONFIRMED,
            reason=crash.reason,
            kind=crash.kind,
            access=crash.access,
            function=crash.site and crash.site.function,
            file=crash.site and crash.site.file,
            line=crash.site and crash.site.line,
            frames=crash.functions,
            harness=trial.harness.name,
            found_by=finder.name,
            run=finder.run,
            sanitizers=" ".join(self._prober.recipe.sanitizers),
            epoch=self.epoch,
        )
        folder = self._crashes.folder(entry)
        # Only a new bug pays for these imports.
        from ousast.board.write_up import write_up
        from ousast.probe.bundle import write_bundle

        write_bundle(folder, self._prober.build, trial)
        write_atomically(folder / "report.md", write_up(entry, trial, self._prober.build.tree))
        self._crashes.save(entry)


def _is_successor(trial: Trial, entry: Entry) -> bool:
    """The same bug under a new signature: its statement was edited or moved, or its excuse has changed."""
    crash = trial.crash
    assert crash
    same_kind = crash.kind == entry.kind or (is_out_of_bounds(crash.kind) and is_out_of_bounds(entry.kind))
    return same_kind and (crash.site and crash.site.function) == entry.function
