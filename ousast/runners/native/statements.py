"""Finds the C or C++ statement at a crash's position, and decides whether it or its caller is to blame.

It also gives the statement a key that stays the same when edits move it to another line.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from ousast.source import access
from ousast.source.c.grammar import body_at
from ousast.source.c.masking import mask
from ousast.source.c.parsing import line_starts

_FEW_STATEMENTS = 6
_CAST = re.compile(r"\((?:const |unsigned |signed )*\w+ ?(?:const ?)?\*+\)|\(size_t\)|\w+_cast<[^>]*>")
_COPY = re.compile(r"\b(?:__builtin_)?(?:mem(?:cpy|move|set|cmp)|strn?(?:cpy|cat))\((.*)\)")
_ELEMENT_COPY = re.compile(r"[*(]*(\w+)\)?(?:\+\+|\[[\w +]+\]) ?= ?[*(]*(\w+)\)?(?:\+\+|\[[\w +]+\])")
_TERMINATOR = re.compile(r"(.+)\[(.+)\] ?= ?(0|'\\0');")
_BRANCH = re.compile(r"\b(if|switch)\b|\?")


class Statement(NamedTuple):
    key: str
    blames_caller: tuple[str, ...]
    """The kinds of bad access here that are the caller's fault: "READ", "WRITE", or "" for one of unknown kind."""


def statement_at(root: Path, file: str, line: int, column: int) -> Statement:
    unknown = Statement(f"line {line}", ())
    try:
        source = access.load_for_parsing(root, file)
    except access.Refused:
        return unknown
    starts = list(line_starts(source))
    if not 0 < line <= len(starts):
        return unknown
    point = starts[line - 1] + max(column - 1, 0)
    masked = mask(source, focus=point)
    if not (body := body_at(file, source, masked, point)):
        return unknown
    statements = list(_statements(body.root))
    point -= body.shift
    found = next((one for one in reversed(statements) if one.start_byte <= point < one.end_byte), None)
    if not found:
        return unknown
    found = next((copy for copy, then in pairwise(statements) if then == found and _terminates(then, copy)), found)
    text = _text(found)
    twins = [one for one in statements if _text(one) == text]
    head = masked.code[body.definition.start : body.span.start].decode(errors="replace")
    parameters = set(re.findall(r"(\w+)\s*(?:\[\s*\])?\s*[,)]", head))
    helper = _Helper(parameters, _CAST.sub("", _text(body.root)), len(statements))
    return Statement(f"{twins.index(found)} {''.join(text.split())}", helper.obeys(_CAST.sub("", text)))


def _statements(root: Node) -> Iterator[Node]:
    """Find the simple statements and the conditions of compound ones, in source order."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        parent = node.parent
        steers = parent and parent.type.endswith("_statement") and parent.child_by_field_name("condition") == node
        if steers or node.type in ("expression_statement", "declaration", "return_statement", "throw_statement"):
            yield node
        waiting += reversed(node.named_children)


def _text(node: Node) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split())


def _copy_arguments(statement: str) -> tuple[str, str, str] | None:
    """Return the destination, source and length of a call such as `memcpy`, or None if the statement has no such call.

    The length is empty for functions such as `strcpy`.
    """
    if not (call := _COPY.search(_CAST.sub("", statement))):
        return None
    destination, source, length, *_ = (part.strip() for part in f"{call[1]},,".split(",", 3))
    return destination, source, length


def _terminates(statement: Node, earlier: Node) -> bool:
    """Return whether `statement` is `text[size] = 0` and `earlier` copies `size` bytes to `text`.

    An overflow in either statement is then the same bug.
    """
    store, copy = _TERMINATOR.fullmatch(_text(statement)), _copy_arguments(_text(earlier))
    return bool(store and copy and (store[1], store[2]) == (copy[0], copy[2]))


class _Helper(NamedTuple):
    """Decides whether a function in a crash's stack only copies, reads or frees memory as its caller tells it to."""

    parameters: set[str]
    body: str
    statements: int

    def obeys(self, statement: str) -> tuple[str, ...]:
        is_plain = self.statements <= _FEW_STATEMENTS and not _BRANCH.search(self.body)
        if copy := _copy_arguments(statement):
            return self._obeys_in_copying(*copy, is_plain=is_plain)
        if not is_plain:
            return ()
        if (elements := _ELEMENT_COPY.search(statement)) and all(map(self._is_passed_on, elements.groups())):
            return ("READ", "WRITE")
        if (store := _TERMINATOR.fullmatch(statement)) and self._is_passed_on(store[1]):
            return ("WRITE",) if _ELEMENT_COPY.search(self.body) else ()
        if re.search(r"\bfree\(\w+\)", statement) and self.statements <= 2:
            return ("",)
        loads = re.findall(r"(\w+)\[\d\]", statement)
        is_load = len(loads) > 1 and "<<" in statement and self.statements == 1
        return ("READ",) if is_load and set(loads) <= self.parameters else ()

    def _obeys_in_copying(self, destination: str, source: str, length: str, *, is_plain: bool) -> tuple[str, ...]:
        is_told_how_much = not length or self._is_passed_on(length)
        measures_a_string = is_plain and "strlen" in self.body and self._is_passed_on(source)
        # A function that checks the size before it writes has taken on the duty of getting it right.
        checks = re.search(r"\bif ?\([^;{]*[^-][<>]", self.body)
        writes = self._is_passed_on(destination) and not checks and (is_told_how_much or measures_a_string)
        reads = self._is_passed_on(source) and self._is_passed_on(length)
        return tuple(access for access, obeys in (("WRITE", writes), ("READ", reads), ("", writes)) if obeys)

    def _is_passed_on(self, expression: str) -> bool:
        """Return whether the expression's value comes straight from the caller.

        That is so if it is a parameter that is never assigned to, a plain alias of one, or a sum of these.
        """
        names = {name.strip() for name in expression.split("+")}
        assignments = re.findall(r"\* ?(\w+) ?= ?\(?(\w+)\)? ?[;,]", self.body)
        aliases = {alias for alias, name in assignments if name in self.parameters}
        is_set = any(re.search(rf"\b{name} ?=[^=]", self.body) for name in names & self.parameters)
        return names <= self.parameters | aliases and not is_set
