"""What is known about source code, whichever language it is in. Lines count from 1."""

from typing import Literal, NamedTuple

DRIVER_ENTRY = "LLVMFuzzerTestOneInput"

Kind = Literal["function", "type", "global", "macro", "constant"]
Operation = Literal["copy", "write", "index", "allocation", "release"]


class Function(NamedTuple):
    name: str
    """Qualified like a demangled stack frame, without arguments: `ns::Class::method`."""
    file: str
    first_line: int
    last_line: int
    static: bool


class Call(NamedTuple):
    caller: Function
    callee: str
    """As the source spells it. `Index.definitions` says what it may mean."""
    line: int


class File(NamedTuple):
    path: str
    test: bool
    vendored: bool
    cut_short: bool
    refusal: str
    """Why it was not parsed, if it was not."""
    language: str = "c"
    lines: int = 0
    """Counted only outside C and C++."""


class Place(NamedTuple):
    """Where a name of any kind is defined."""

    name: str
    kind: Kind
    file: str
    first_line: int
    last_line: int


class Sink(NamedTuple):
    line: int
    operation: Operation
    unchecked: str
    """The input that decides its size or place and was not compared before, if there is one."""


def last_component(name: str) -> str:
    return name.rpartition("::")[2]


def bare_name(name: str) -> str:
    """Without its class or package, which a stack and the index spell differently."""
    return name.replace("::", ".").rpartition(".")[2]


def split_line(ref: str) -> tuple[str, int | None]:
    """FILE:LINE in its two parts. Anything else is left whole."""
    file, _, line = ref.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() and len(line) < 12 else (ref, None)
