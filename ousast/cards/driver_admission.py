"""Takes in a new driver, and keeps it if it is sound in form and does something that no other harness does."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ousast.errors import UsageError
from ousast.findings.native_probes import NativeProbes
from ousast.runners import corpus, secret_values
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.added.store import DriverStore, name_of
from ousast.runners.native.added.vetting import vet
from ousast.runners.native.build.manifest import Harness, Origin
from ousast.runners.native.edges import places_run
from ousast.runners.native.execution import Execution
from ousast.runners.native.screening import TRIVIAL
from ousast.runners.native.symbols import Frame
from ousast.source import withheld
from ousast.storage import digest, locked
from ousast.weaknesses import PROPERTY_PREFIX, RejectReason

LARGEST_DRIVER = 16_384

_SAMPLED_INPUTS = 128
_SHOWN_FUNCTIONS = 4
_PROPERTY = re.compile(rf"\b{PROPERTY_PREFIX}\w+(?=\s*\()")


class DriverAdmission:
    def __init__(self, probes: NativeProbes) -> None:
        self.probes = probes
        self._coverage = probes.coverage
        self._store = DriverStore(probes.target, probes.runner)

    @cached_property
    def interface(self) -> Interface:
        return Interface(self.probes.target, self.probes.runner)

    def add(self, source: bytes) -> tuple[Harness, str]:
        """The harness, and a line for the driver's author. A refusal is a UsageError."""
        if len(source) > LARGEST_DRIVER:
            raise UsageError(f"A driver may have at most {LARGEST_DRIVER} bytes.")
        runner, name = self.probes.runner, name_of(source)
        with locked(self._store.lock), self.probes.make_room():
            if known := next((harness for harness in runner.harnesses if harness.name == name), None):
                return known, f"It is already the harness {name}."
            harness = self._vet(name, source)
            gain = self._gain(harness)
            self._store.keep(harness, source)
            runner.harnesses.append(harness)
        warning = f" Its crashes will be rejected ({harness.caveat})." if harness.caveat else ""
        return harness, f"Kept as harness {name}: {gain}.{warning}"

    def for_a_model(self, text: str) -> str:
        """Return what the compiler made of a driver, without the secrets of ignored headers and of flags."""
        build = self.probes.runner.build
        flags = (flag for unit in build.manifest.library for flag in unit.flags)
        return withheld.for_a_model(text, build.tree, secret_values.in_flags(flags, build.tree))

    def _vet(self, name: str, source: bytes) -> Harness:
        try:
            return vet(name, source, self.probes.runner.build, self.interface)
        except UsageError as complaint:
            raise UsageError(self.for_a_model(str(complaint))) from None

    def _gain(self, harness: Harness) -> str:
        """What is new about it. If something is, its coverage is recorded."""
        probes, runner = self.probes, self.probes.runner
        inputs = [*TRIVIAL, *(path.read_bytes() for path in corpus.members(probes.corpus.shared)[:_SAMPLED_INPUTS])]
        executions = runner.survey(inputs, harness)
        gain = self._novelty(harness, self._places(harness, executions), inputs)
        # Measured at once, so that no card asks for this driver again. The fuzzer takes up the inputs that crashed.
        clean = {data: execution.hits for data, execution in zip(inputs, executions, strict=True) if execution.clean}
        for data in clean.keys() & TRIVIAL:
            corpus.add(probes.corpus.own(harness), data)
        self._coverage.record(harness, {digest(data): hits for data, hits in clean.items()})
        return gain

    def _novelty(self, harness: Harness, own: set[Frame], inputs: Sequence[bytes]) -> str:
        """The edges of different binaries cannot be compared, but their places in the source can."""
        rivals = {rival: self._reach(rival, inputs) for rival in self._rivals()}
        if gained := own.difference(*rivals.values()):
            return f"{len(gained)} new blocks, in {', '.join(sorted(_functions(gained))[:_SHOWN_FUNCTIONS])}"
        peers = [rival for rival in rivals if rival.origin is Origin.MODEL and rival.entry == harness.entry]
        if stated := self._properties(harness).difference(*map(self._properties, peers)):
            return f"it states {min(stated)}"
        if not any(_functions(own) <= _functions(places) for places in rivals.values()):
            return "no other harness runs these functions together"
        raise UsageError("It reaches no code that the other harnesses do not, and combines none in a new way.")

    def _reach(self, harness: Harness, inputs: Sequence[bytes]) -> set[Frame]:
        runner = self.probes.runner
        if not self._coverage.edges(harness):
            return self._places(harness, runner.survey(inputs, harness))
        return {place for place, _ in self._coverage.reached(harness, runner.edges(harness))}

    def _properties(self, harness: Harness) -> set[str]:
        return set(_PROPERTY.findall((self.probes.runner.build.folder / harness.unit.file).read_text(errors="replace")))

    def _rivals(self) -> Sequence[Harness]:
        """A driver that was found at fault must not stand in the way of its mended version."""
        blamed = {
            entry.harness
            for entry in self.probes.crashes.all()
            if entry.reason in (RejectReason.DRIVER, RejectReason.MISUSE)
        }
        return [
            harness
            for harness in self.probes.runner.harnesses
            if not harness.caveat and not (harness.origin is Origin.MODEL and harness.name in blamed)
        ]

    def _places(self, harness: Harness, executions: Iterable[Execution]) -> set[Frame]:
        return places_run(self.probes.runner.edges(harness), (execution.hits for execution in executions))


def _functions(places: Iterable[Frame]) -> set[str]:
    return {place.function for place in places}
