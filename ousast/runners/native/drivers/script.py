"""Holds the text of a driver while it is being written."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ousast.runners.crash import TREE
from ousast.runners.native.drivers.api import ApiFunction, Type

_OPTIONAL = "/* optional */"
_STANDARD_HEADERS = {"stringstream": "sstream", "std::string": "string", "std::vector": "vector"}


class CannotCallSafely(Exception):
    """Raised when the generator cannot write a call that is sure to follow the API's rules."""


class Object(NamedTuple):
    type: Type
    pointer: str
    """A C expression for the object's address."""

    @property
    def is_local(self) -> bool:
        return self.pointer.startswith("&")

    @property
    def value(self) -> str:
        return self.pointer[1:] if self.is_local else f"*{self.pointer}"

    def member(self, name: str) -> str:
        return f"{self.value}.{name}" if self.is_local else f"{self.pointer}->{name}"

    def method(self, function: ApiFunction) -> str:
        # A const method may have a private overload that is not const.
        if function.owner and function.owner.const and not self.type.const:
            return f"static_cast<const {self.type.name} &>({self.value}).{function.short_name}"
        return self.member(function.short_name)


@dataclass
class Script:
    cpp: bool
    lines: list[str] = field(default_factory=list)
    closers: list[str] = field(default_factory=list)
    """The lines of C still to be written to close open blocks and release objects.

    They are written in reverse order.
    """
    stubs: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    objects: list[Object] = field(default_factory=list)
    called: list[ApiFunction] = field(default_factory=list)
    destructors: list[str] = field(default_factory=list)
    knobs: list[str] = field(default_factory=list)
    """The kind, "flags" or "choice", of each extra value that the fuzzer picks for the driver besides the input."""
    more_to_come: bool = False
    """Whether the call being written is passed one piece of the input, with more pieces to follow."""

    def name(self, hint: str) -> str:
        """Return a new C identifier based on `hint`.

        A number at its end keeps it apart from the library's own names.
        """
        stem = re.sub(r"\W+", "_", re.split("::| ", hint)[-1]).strip("_").lower() or "value"
        self.names.append(stem)
        return f"{stem}_{self.names.count(stem)}"

    def variable(self, declared: Type, hint: str, value: str | None = None) -> str:
        """Declare a variable and return its name. It holds `value` cast to its type, or else zero."""
        name = self.name(hint)
        zero = "{}" if self.cpp else "{0}"
        self.do(f"{declared.declare(name)} = {f'({declared.declare()}){value}' if value else zero};")
        return name

    def flags(self) -> str:
        self.knobs.append("flags")
        return f"ousast_flags({self.knobs.count('flags') - 1})"

    def choice(self, among: int) -> str:
        self.knobs.append("choice")
        return f"ousast_choice({self.knobs.count('choice') - 1}, {among})"

    def do(self, line: str) -> None:
        self.lines.append(line)

    def defer(self, line: str) -> None:
        self.closers.append(line)

    def only_if(self, condition: str) -> None:
        self.do(f"if ({condition}) {{")
        self.defer("}")

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        closers, objects = len(self.closers), len(self.objects)
        self.do(f"{opening} {{")
        yield
        self.lines += [*reversed(self.closers[closers:]), "}"]
        del self.closers[closers:], self.objects[objects:]

    def optional(self, condition: str) -> AbstractContextManager[None]:
        """Open an `if` block in the driver's code, marked so that it can be removed if it fails to compile."""
        return self.block(f"if ({condition}) {_OPTIONAL}")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undo what the `with` block added to the driver if it raises CannotCallSafely, and swallow that exception."""
        before = {name: list(value) for name, value in vars(self).items() if isinstance(value, list)}
        try:
            yield
        except CannotCallSafely:
            vars(self).update(before)

    def render(self) -> str:
        body = [*self.lines, *reversed(self.closers)]
        if self.cpp:
            body = [
                "try {",
                *body,
                "} catch (...) {",
                "/* An exception is how a library refuses input. */",
                "}",
            ]
        linkage = 'extern "C" ' if self.cpp else ""
        entry = f"{linkage}int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{"
        lines = [*self.stubs, entry, "ousast_begin(data, size);", *body, "return 0;", "}"]
        # A header that enables more of another header must come before the other's include guard is set.
        ordered = sorted(self.called, key=lambda function: function.include == function.header)
        headers = dict.fromkeys(function.include for function in ordered)
        standard = (header for word, header in _STANDARD_HEADERS.items() if any(word in line for line in lines))
        return "\n".join(
            [
                '#include "driver.h"',
                *(f"#include <{header}>" for header in standard),
                *(f'#include "../{TREE}{header}"' for header in headers),
                "",
                '#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)',
                *_indented(lines),
                "#pragma clang attribute pop\n",
            ]
        )


def without_optional_parts(source: str, refused: set[int]) -> str:
    """Return a driver's source without those blocks marked as optional that hold a line numbered in `refused`."""
    block = re.compile(rf"(?ms)^( +)if [^\n]*{re.escape(_OPTIONAL)} \{{\n.*?^\1\}}\n")

    def kept(match: re.Match[str]) -> str:
        first = source.count("\n", 0, match.start()) + 1
        return "" if refused.intersection(range(first, first + match[0].count("\n"))) else match[0]

    return block.sub(kept, source)


def _indented(lines: list[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        depth -= line.startswith("}")
        yield "    " * depth + line
        depth += line.endswith("{")
