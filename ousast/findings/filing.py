"""Stores a confirmed or rejected crash, with its bundle and a record of the code that it came through."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ousast.findings.crashes import Crashes, DriverVerdict, FiledCrash, FindingStatus
from ousast.runners.crash import DRIVERS, Crash
from ousast.runners.harness import Origin
from ousast.runners.runner import Runner, Trial
from ousast.sandbox.local import remove
from ousast.storage import digest, locked, write_atomically
from ousast.weaknesses import harm, is_out_of_bounds

if TYPE_CHECKING:
    from ousast.findings.fix_tracker import FixTracker

FUZZER, PROVER = "fuzzer", "prove"
MILDER_INPUT = "milder-input"
"""The name of the bundle's file for an earlier, less harmful input of the same bug.

An input that causes a bad read moves there when one that causes a bad write is found. A fix has to mend both.
"""


class Finder(NamedTuple):
    """Who supplied an input, such as the fuzzer or an agent, and how long may be spent on shrinking that input."""

    name: str
    run: str | None = None
    minimising_seconds: float = 2.0

    @property
    def is_ours(self) -> bool:
        """Whether ousast made the input itself. Input from a model or a user could be written to fake a crash."""
        return self.name in (FUZZER, PROVER)


class Filer:
    def __init__(self, runner: Runner, crashes: Crashes) -> None:
        self._runner = runner
        self._crashes = crashes
        self.lock = threading.RLock()
        self.epoch = digest(runner.key, repr((runner.settings.suppress, runner.settings.timeout)))[:16]

    @cached_property
    def tracer(self) -> "FixTracker":
        from ousast.findings.fix_tracker import FixTracker  # Only a new bug or a new build pays for this import.

        return FixTracker(self._runner, self._crashes)

    def pending(self, trial: Trial, finder: Finder) -> AbstractContextManager[None]:
        assert trial.crash
        harness = trial.harness
        pending = Pending(trial.crash.signature, harness.name, harness.origin, finder.name, finder.run, trial.data)
        return pending.kept_in(self._crashes.pending)

    def file(
        self,
        trial: Trial,
        finder: Finder,
        verdict: tuple[DriverVerdict, str] | None = None,
        *,
        over: FiledCrash | None = None,
    ) -> None:
        """Store the crash. It takes the place and the id of `over`, or else of the earlier entry for the same bug."""
        crash = trial.crash
        assert crash
        # Only a new bug pays for these imports.
        from ousast.findings.bundle import write_bundle
        from ousast.findings.write_up import write_up

        with self.lock, self.pending(trial, finder):
            earlier = over or self._crashes.with_signature(crash.signature) or self._before_renaming(crash)
            if earlier and earlier.harness != trial.harness.name:
                remove(self._crashes.folder(earlier) / DRIVERS)
            elif earlier and earlier.review and not verdict:
                verdict = earlier.review, str(earlier.review_why)
            entry = self._entry(trial, finder, *verdict or (None, None))
            entry = entry._replace(id=earlier.id if earlier else self._crashes.id_for(crash.signature))
            folder = self._crashes.folder(entry)
            if earlier and earlier.is_finding and outranks(crash, earlier) and (folder / "input").exists():
                write_atomically(folder / MILDER_INPUT, (folder / "input").read_bytes())
            write_bundle(folder, trial, self._runner.reproducer(trial))
            write_atomically(folder / "report.md", write_up(entry, trial, self._runner.tree))
            self._crashes.save(entry)
            self.tracer.record(entry, trial)
            if earlier and self._crashes.folder(earlier) != folder:
                remove(self._crashes.folder(earlier))

    def withdraw(self, entry: FiledCrash) -> None:
        self._crashes.delete(entry)
        remove(self._crashes.folder(entry))

    def _before_renaming(self, crash: Crash) -> FiledCrash | None:
        """Return the entry that was filed for this same statement before its function or file was renamed."""
        for entry in self._crashes.unreached():
            if crash.site and is_alike(crash, entry):
                change = self.tracer.change(entry)
                if change.line and change.is_same_statement(crash.site):
                    return entry
        return None

    def _entry(self, trial: Trial, finder: Finder, review: DriverVerdict | None, why: str | None) -> FiledCrash:
        crash = trial.crash
        assert crash
        is_trusted = trial.harness.origin is not Origin.MODEL or review is DriverVerdict.SOUND
        return FiledCrash(
            id=crash.signature,
            status=FindingStatus.REJECTED
            if crash.reason
            else FindingStatus.CONFIRMED
            if is_trusted
            else FindingStatus.UNVERIFIED,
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
            sanitizers=" ".join(self._runner.sanitizers),
            epoch=self.epoch,
            signature=crash.signature,
            crashed_runs=trial.rate.crashed if trial.rate else None,
            runs=trial.rate.runs if trial.rate else None,
        )


def outranks(crash: Crash | FiledCrash, other: Crash | FiledCrash) -> bool:
    return harm(crash.kind, crash.access) > harm(other.kind, other.access)


def is_same_kind(crash: Crash, entry: FiledCrash) -> bool:
    return crash.kind == entry.kind or (is_out_of_bounds(crash.kind) and is_out_of_bounds(entry.kind))


def is_alike(crash: Crash, entry: FiledCrash) -> bool:
    return is_same_kind(crash, entry) and crash.reason is entry.reason


class Pending(NamedTuple):
    """A crash that is being filed. It is kept on disk meanwhile, so that it survives if the process is killed."""

    signature: str
    harness: str
    origin: str
    found_by: str
    run: str | None
    data: bytes

    @contextmanager
    def kept_in(self, folder: Path) -> Iterator[None]:
        """Keep this crash in a file in `folder` during the `with` block. If the block raises, the file stays."""
        path = folder / os.urandom(8).hex()
        with locked(path):
            path.write_bytes(json.dumps(self[:-1]).encode() + b"\n" + self.data)
            yield
            path.unlink(missing_ok=True)


def abandoned(folder: Path) -> Iterator[tuple[Path, Pending]]:
    """Yield the pending crashes that no process is working on. The caller deletes each file once it is filed."""
    for path in sorted(folder.glob("*")):
        with suppress(BlockingIOError), locked(path, wait=False):
            try:
                fields, data = path.read_bytes().split(b"\n", 1)
                signature, harness, origin, found_by, run = json.loads(fields)
            except ValueError:  # A kill or a power cut came as it was written.
                path.unlink(missing_ok=True)
            else:
                yield path, Pending(signature, harness, origin, found_by, run, data)
