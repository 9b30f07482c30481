"""The records that parsing one C or C++ file yields. They are apart from `facts`, which `search` loads."""

from typing import NamedTuple

from ousast.source.facts import Kind, Sink


class Definition(NamedTuple):
    """A definition as a span of bytes in one file."""

    name: str
    kind: Kind
    start: int
    end: int
    body: slice | None = None
    """A function's block, a global's initialiser or a macro's replacement."""
    static: bool = False
    """Whether the definition is static. For a macro, this says whether it expands to `static`."""
    first_word: str = ""
    """A function's first word, which may be a macro for `static` that another file defines."""


class Use(NamedTuple):
    name: str
    line: int
    called: bool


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
    """The entries for a fuzzing dictionary, each with its rank. Rank 0 is the most promising."""
    declared: list[str]
    """The names of the functions that a header declares."""
    cut_short: bool
    """Whether some definition was too long to be parsed to its end."""
