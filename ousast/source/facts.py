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


class Definition(NamedTuple):
    """A definition as a span of bytes in one file."""

    name: str
    kind: Kind
    start: int
    end: int
    body: slice | None = None
    """A function's block, a global's initialiser or a macro's replacement."""
    static: bool = False
    """For a macro: it stands for `static`."""
    first_word: str = ""
    """Of a function, since it may be such a macro, defined in another file."""


class Use(NamedTuple):
    name: str
    line: int
    called: bool


class Sink(NamedTuple):
    line: int
    operation: Operation
    unchecked: str
    """The input that decides its size or place and was not compared before, if there is one."""


class Symbol(NamedTuple):
    name: str
    kind: Kind
    first_line: int
    last_line: int
    static: bool
    first_word: str
    uses: list[Use]
    sinks: list[Sink]
    takes_bytes: bool


class FileFacts(NamedTuple):
    symbols: list[Symbol]
    includes: list[str]
    literals: dict[bytes, int]
    """Each with its rank; 0 is the most promising."""
    declared: list[str]
    """The names of the functions that a header declares."""
    cut_short: bool
    """Some definition was too long to be parsed to its end."""


def last_component(name: str) -> str:
    return name.rpartition("::")[2]


def bare_name(name: str) -> str:
    """Without its class or package, which a stack and the index spell differently."""
    return name.replace("::", ".").rpartition(".")[2]


def split_line(ref: str) -> tuple[str, int | None]:
    """FILE:LINE in its two parts. Anything else is left whole."""
    file, _, line = ref.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() and len(line) < 12 else (ref, None)
