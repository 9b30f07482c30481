"""Describes a finished build.

Paths are relative to the build's folder. There, `tree` is the prepared copy of the source, `drivers` holds the
generated and added drivers, and `runtime` holds ousast's own C files.
"""

import json
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from ousast.runners.crash import TREE
from ousast.runners.harness import Delivery, Harness, Origin
from ousast.source.tree import CPP_SOURCES

NOT_BUILT = " did not build: "
"""The words between the name and the error in a build note, as in `a.c did not build: ...`."""


class CompileUnit(NamedTuple):
    """One source file with its compiler flags.

    The flags that ousast adds to every file, as for sanitizers, are not here.
    """

    file: str
    flags: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        """The path of the file within the audited tree."""
        return self.file.removeprefix(TREE)

    @property
    def is_cpp(self) -> bool:
        return "-xc++" in self.flags or (self.file.endswith(CPP_SOURCES) and "-xc" not in self.flags)


class NativeHarness(NamedTuple):
    name: str
    entry: str
    origin: Origin
    unit: CompileUnit
    arguments: tuple[str, ...] = ()
    """The command line, if the harness is a program. The word `input` in it is the name of the testcase's file."""
    caveat: str | None = None
    """The reason why no crash through this harness counts as a bug, or None if its crashes do count."""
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
        """The file name of the harness's executable.

        All generated drivers share one, so they are linked only once and their coverage counters can be compared.
        """
        return "drivers" if self.origin is Origin.RULE else f"{self.origin}-{self.name}"


def native(harness: Harness) -> NativeHarness:
    """Narrow the type of a harness that is known to belong to the C and C++ runner."""
    assert isinstance(harness, NativeHarness)
    return harness


class Dropped(NamedTuple):
    """A harness that was left out of the build, with the reason."""

    harness: NativeHarness
    why: str


class Variant(StrEnum):
    EXACT = "exact"
    """The build without optimisation.

    Its lines and coverage are exact, and no faulty memory access is optimised away.
    """
    UNCHECKED = "unchecked"
    """The build that is like EXACT, but with assertions turned off."""
    FUZZING = "fuzzing"
    """The build that is optimised, and linked with libFuzzer."""


class Manifest(NamedTuple):
    system: str
    prepare: str
    """The shell script that ran the tree's own build system on a copy of the source.

    Its result is the folder `tree`.
    """
    library: tuple[CompileUnit, ...]
    link_flags: tuple[str, ...]
    sanitizers: tuple[str, ...]
    harnesses: tuple[NativeHarness, ...]
    notes: tuple[str, ...]
    """Sentences that say what was left out of the build, and why."""
    failures: Mapping[str, str] = {}
    """The error of each source that does not compile, by its path in the tree."""
    failed_systems: Mapping[str, str] = {}
    """The error of each of the tree's build systems that failed."""
    guessed: Mapping[str, str] = {}
    """For each source that compiles only with flags that ousast guessed, the error that the tree's own flags gave."""
    own: Sequence[str] = ()
    """The sources that the tree's own build compiles."""
    left_out: Sequence[str] = ()
    """The sources that the tree's own build does not compile on this machine.

    The list is empty if that build failed.
    """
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
    """Return the line of a build's output that best explains its failure."""
    lines = complaint.splitlines() or [""]
    return next((line for line in lines if re.search(r"(?i)error\b|undefined reference", line)), lines[-1]).strip()
