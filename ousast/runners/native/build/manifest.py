"""What a finished build consists of.

Paths are relative to the build's folder, where `tree` is the prepared copy of the source, `drivers` holds
the drivers that the tree did not bring, and `runtime` our own C files.
"""

import json
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from ousast.runners.crash import TREE
from ousast.runners.runner import Delivery, Harness, Origin
from ousast.source.tree import CPP_SOURCES

NOT_BUILT = " did not build: "
"""In a note, between a source or a build system and its error."""


class CompileUnit(NamedTuple):
    """One compiler call, less the flags that we choose."""

    file: str
    flags: tuple[str, ...] = ()

    @property
    def is_cpp(self) -> bool:
        return "-xc++" in self.flags or (self.file.endswith(CPP_SOURCES) and "-xc" not in self.flags)


class NativeHarness(NamedTuple):
    name: str
    entry: str
    origin: Origin
    unit: CompileUnit
    arguments: tuple[str, ...] = ()
    """A program's command line, in which `input` is the testcase."""
    caveat: str | None = None
    """Why a crash through this harness is no bug."""
    destructors: tuple[str, ...] = ()
    """The functions with which a driver releases the library's objects."""

    @property
    def delivery(self) -> Delivery:
        return Delivery.FILE if self.origin is Origin.PROGRAM else Delivery.CALL

    @property
    def file(self) -> str:
        return self.unit.file

    @property
    def binary(self) -> str:
        """Rule-made drivers share one binary: it is linked once, and their edges can be compared."""
        return "drivers" if self.origin is Origin.RULE else f"{self.origin}-{self.name}"


def native(harness: Harness) -> NativeHarness:
    """Narrow the type of a harness that is known to be one of C or C++."""
    assert isinstance(harness, NativeHarness)
    return harness


class Dropped(NamedTuple):
    """A harness that the build has no use for."""

    harness: NativeHarness
    why: str


class Variant(StrEnum):
    EXACT = "exact"
    """Unoptimised, so that lines and coverage are exact and no faulty access is optimised away."""
    UNCHECKED = "unchecked"
    """The same with assertions off."""
    FUZZING = "fuzzing"
    """Optimised, with libFuzzer."""


class Manifest(NamedTuple):
    system: str
    prepare: str
    """The shell script that turned a copy of the source into `tree`."""
    library: tuple[CompileUnit, ...]
    link_flags: tuple[str, ...]
    sanitizers: tuple[str, ...]
    harnesses: tuple[NativeHarness, ...]
    notes: tuple[str, ...]
    """What was left out, and why."""
    failures: Mapping[str, str] = {}
    """The error of each source that does not compile, by its path in the tree."""
    failed_systems: Mapping[str, str] = {}
    """The error of each of the tree's own ways to build that failed."""
    guessed: Mapping[str, str] = {}
    """The error of each source that compiles only with guessed flags, and not with those of the tree's own build."""
    own: Sequence[str] = ()
    """The sources that the tree's own build compiles."""
    left_out: Sequence[str] = ()
    """The sources that the tree's own build does not compile here, although it works."""
    dropped: Sequence[Dropped] = ()

    def dumps(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def loads(cls, text: str) -> "Manifest":
        def unit(row: Any) -> CompileUnit:
            return CompileUnit(row[0], tuple(row[1]))

        def harness(name: str, entry: str, origin: str, row: Any, *rest: Any) -> NativeHarness:
            arguments, caveat, destructors = rest
            return NativeHarness(name, entry, Origin(origin), unit(row), tuple(arguments), caveat, tuple(destructors))

        stored = cls(**json.loads(text))
        return stored._replace(
            library=tuple(map(unit, stored.library)),
            harnesses=tuple(harness(*row) for row in stored.harnesses),
            dropped=[Dropped(harness(*row), why) for row, why in stored.dropped],
        )


class Build(NamedTuple):
    folder: Path
    manifest: Manifest

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def tree(self) -> Path:
        return self.folder / TREE

    def binary_path(self, harness: NativeHarness, variant: Variant) -> Path:
        return self.folder / variant / "binaries" / harness.binary


def gist(complaint: str) -> str:
    """Return the line that says most of why a build failed."""
    lines = complaint.splitlines() or [""]
    return next((line for line in lines if re.search(r"(?i)error\b|undefined reference", line)), lines[-1]).strip()
