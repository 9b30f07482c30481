"""The records in which the source index describes code of any language. Line numbers start at 1."""

from typing import Literal, NamedTuple

DRIVER_ENTRY = "LLVMFuzzerTestOneInput"

Kind = Literal["function", "type", "global", "macro", "constant"]
Operation = Literal["copy", "write", "index", "allocation", "release"]


class Function(NamedTuple):
    name: str
    """The name with its namespaces and class, and without arguments: `ns::Class::method`."""
    file: str
    first_line: int
    last_line: int
    static: bool


class Call(NamedTuple):
    caller: Function
    callee: str
    """The called name, as the source spells it. `Index.definitions` returns the functions that it may mean."""
    line: int


class File(NamedTuple):
    path: str
    test: bool
    vendored: bool
    cut_short: bool
    refusal: str
    """The reason why the file was not parsed. It is empty if the file was parsed."""
    language: str = "c"
    lines: int = 0
    """The number of lines in the file. It is 0 for C and C++, where lines are not counted."""


class Place(NamedTuple):
    """The location of a definition, such as that of a function, a type or a macro."""

    name: str
    kind: Kind
    file: str
    first_line: int
    last_line: int


class Sink(NamedTuple):
    """A place where a C or C++ function copies, writes, indexes, allocates or frees memory."""

    line: int
    operation: Operation
    unchecked: str
    """The name of an input that sets the operation's size or position and was not checked first, or "" if none does."""


def last_component(name: str) -> str:
    return name.rpartition("::")[2]


def bare_name(name: str) -> str:
    """Return a name without its class or package. Stack traces and the source index spell those parts differently."""
    return name.replace("::", ".").rpartition(".")[2]


def split_line(ref: str) -> tuple[str, int | None]:
    """Split FILE:LINE into the file and the line. Any other text is returned whole, with None for the line."""
    file, _, line = ref.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() and len(line) < 12 else (ref, None)
