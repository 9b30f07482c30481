"""Checks a driver that an agent or the user adds, and keeps it if it does something that no other harness does."""

import re
from collections.abc import Iterable, Sequence

from ousast.errors import UsageError
from ousast.findings.probes import ProbeService
from ousast.runners import corpus, secret_values
from ousast.runners.crash import Frame
from ousast.runners.harness import Origin
from ousast.runners.native.added.store import name_of
from ousast.runners.native.added.vetting import vet
from ousast.runners.native.build.manifest import NativeHarness
from ousast.runners.native.edges import places_run
from ousast.runners.native.execution import Execution
from ousast.runners.native.runner import NativeRunner
from ousast.runners.native.screening import TRIVIAL
from ousast.source.privacy import withheld
from ousast.storage import digest, locked
from ousast.weaknesses import PROPERTY_PREFIX, RejectReason

LARGEST_DRIVER = 16_384

_SAMPLED_INPUTS = 128
_SHOWN_FUNCTIONS = 4
_PROPERTY = re.compile(rf"\b{PROPERTY_PREFIX}\w+(?=\s*\()")


class DriverAdmission:
    def __init__(self, probes: ProbeService, runner: NativeRunner) -> None:
        self.probes = probes
        self.runner = runner

    def add(self, source: bytes) -> tuple[NativeHarness, str]:
        """Return the new harness and a message for the driver's author, or raise a UsageError that says why not."""
        if len(source) > LARGEST_DRIVER:
            raise UsageError(f"A driver may have at most {LARGEST_DRIVER} bytes.")
        runner, name = self.runner, name_of(source)
        with locked(runner.added_drivers.lock), self.probes.make_room():
            if known := next((harness for harness in runner.harnesses if harness.name == name), None):
                return known, f"It is already the harness {name}."
            harness = self._vet(name, source)
            gain = self._gain(harness)
            runner.added_drivers.keep(harness, source)
            runner.harnesses.append(harness)
        warning = f" Its crashes will be rejected ({harness.caveat})." if harness.caveat else ""
        return harness, f"Kept as harness {name}: {gain}.{warning}"

    def for_a_model(self, text: str) -> str:
        """Return the compiler's messages about a driver, with secrets from ignored headers and from flags removed."""
        build = self.runner.build
        flags = (flag for unit in build.manifest.library for flag in unit.flags)
        return withheld.for_a_model(text, build.tree, secret_values.in_flags(flags, build.tree))

    def _vet(self, name: str, source: bytes) -> NativeHarness:
        try:
            return vet(name, source, self.runner.build, self.runner.interface)
        except UsageError as complaint:
            raise UsageError(self.for_a_model(str(complaint))) from None

    def _gain(self, harness: NativeHarness) -> str:
        """Record the harness's coverage, and say what it does that no other does. Raise UsageError if nothing."""
        runner = self.runner
        inputs = [*TRIVIAL, *(path.read_bytes() for path in corpus.members(runner.corpus.shared)[:_SAMPLED_INPUTS])]
        executions = runner.survey(inputs, harness)
        gain = self._novelty(harness, self._places(harness, executions), inputs)
        # Recording it now keeps any card from asking for this driver again. Crashing inputs are left to the fuzzer.
        clean = {data: execution.hits for data, execution in zip(inputs, executions, strict=True) if execution.clean}
        for data in clean.keys() & TRIVIAL:
            corpus.add(runner.corpus.own(harness), data)
        runner.coverage.record(harness, {digest(data): hits for data, hits in clean.items()})
        return gain

    def _novelty(self, harness: NativeHarness, own: set[Frame], inputs: Sequence[bytes]) -> str:
        """Return a phrase that says what is new about the harness, or raise UsageError if nothing is.

        Coverage is compared by places in the source, since two binaries number their coverage edges differently.
        """
        others = {other: self._reach(other, inputs) for other in self._other_harnesses()}
        if gained := own.difference(*others.values()):
            return f"{len(gained)} new blocks, in {', '.join(sorted(_functions(gained))[:_SHOWN_FUNCTIONS])}"
        same_entry = [other for other in others if other.origin is Origin.MODEL and other.entry == harness.entry]
        if stated := self._properties(harness).difference(*map(self._properties, same_entry)):
            return f"it states {min(stated)}"
        if not any(_functions(own) <= _functions(places) for places in others.values()):
            return "no other harness runs these functions together"
        raise UsageError("It reaches no code that the other harnesses do not, and combines none in a new way.")

    def _reach(self, harness: NativeHarness, inputs: Sequence[bytes]) -> set[Frame]:
        runner = self.runner
        if not runner.coverage.edges(harness):
            return self._places(harness, runner.survey(inputs, harness))
        return {place for place, _ in runner.coverage.reached(harness, runner.edges(harness))}

    def _properties(self, harness: NativeHarness) -> set[str]:
        return set(_PROPERTY.findall((self.runner.build.folder / harness.unit.file).read_text(errors="replace")))

    def _other_harnesses(self) -> Sequence[NativeHarness]:
        """Return the harnesses to compare a new driver with.

        Faulty drivers are left out, or else a corrected version of one would be refused as a duplicate.
        """
        blamed = {
            entry.harness
            for entry in self.probes.crashes.all()
            if entry.reason in (RejectReason.DRIVER, RejectReason.MISUSE)
        }
        return [
            harness
            for harness in self.runner.harnesses
            if not harness.caveat and not (harness.origin is Origin.MODEL and harness.name in blamed)
        ]

    def _places(self, harness: NativeHarness, executions: Iterable[Execution]) -> set[Frame]:
        return places_run(self.runner.edges(harness), (execution.hits for execution in executions))


def admission_for(probes: ProbeService) -> DriverAdmission | None:
    """Return None if this service's runner takes no drivers."""
    return DriverAdmission(probes, probes.runner) if isinstance(probes.runner, NativeRunner) else None


def _functions(places: Iterable[Frame]) -> set[str]:
    return {place.function for place in places}
