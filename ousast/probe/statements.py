"""The statement at a place in the source: a key for it that survives edits elsewhere, and whether it is to blame."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from ousast.source import access
from ousast.source.languages import language_of, parse
from ousast.source.masking import mask
from ousast.source.outline import outline
from ousast.source.parsing import line_starts

_HEAD = b"void f()"
_CAST = re.compile(r"\((?:const |unsigned |signed )*\w+ ?(?:const ?)?\*+\)|\(size_t\)|\w+_cast<[^>]*>")
_COPY = re.compile(r"\b(?:__builtin_)?(?:mem(?:cpy|move|set|cmp)|strn?(?:cpy|cat))\((.*)\)")
_ELEMENT_COPY = re.compile(r"[*(]*(\w+)\)?(?:\+\+|\[[\w +]+\]) ?= ?[*(]*(\w+)\)?(?:\+\+|\[[\w +]+\])")
_BRANCH = re.compile(r"\b(if|switch)\b|\?")


class Statement(NamedTuple):
    key: str
    blames_caller: tuple[str, ...]
    """The accesses (READ, WRITE, or empty if unknown) in which it only does what its caller asked."""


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
    functions = (found for found in outline(source, masked) if found.kind == "function" and found.body)
    function = next((found for found in functions if found.body and found.body.start <= point < found.body.stop), None)
    if not function or not function.body:
        return unknown
    body = parse(language_of(file, masked.skeleton), _HEAD + masked.code[function.body])
    statements = list(_statements(body))
    point += len(_HEAD) - function.body.start
    found = next((one for one in reversed(statements) if one.start_byte <= point < one.end_byte), None)
    if not found:
        return unknown
    text = _text(found)
    twins = [one for one in statements if _text(one) == text]
    head = masked.code[function.start : function.body.start].decode(errors="replace")
    parameters = set(re.findall(r"(\w+)\s*(?:\[\s*\])?\s*[,)]", head))
    helper = _Helper(parameters, _CAST.sub("", _text(body)), len(statements))
    return Statement(f"{twins.index(found)} {''.join(text.split())}", helper.obeys(_CAST.sub("", text)))


def _statements(root: Node) -> Iterator[Node]:
    """Simple statements, and the conditions of compound ones, in source order."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        steers = (
            node.parent
            and node.parent.type.endswith("_statement")
            and node.parent.child_by_field_name("condition") == node
        )
        if steers or node.type in ("expression_statement", "declaration", "return_statement", "throw_statement"):
            yield node
        waiting += reversed(node.named_children)


def _text(node: Node) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split())


class _Helper(NamedTuple):
    """A function that may be no more than a copy, a load or a release on its caller's behalf."""

    parameters: set[str]
    body: str
    statements: int

    def obeys(self, statement: str) -> tuple[str, ...]:
        if call := _COPY.search(statement):
            destination, source, *size = (part.strip() for part in f"{call[1]},".split(",", 2))
            length = size[0].rstrip(", ") if size else ""
            if length and not self._is_passed_on(length):
                return ()
            # A function that checks the size before it writes has taken on the duty of getting it right.
            checks = re.search(r"\bif ?\([^;{]*[^-][<>]", self.body)
            writes = self._is_passed_on(destination) and not checks
            reads = self._is_passed_on(source) and bool(length)
            return tuple(access for access, obeys in (("WRITE", writes), ("READ", reads), ("", writes)) if obeys)
        if _BRANCH.search(self.body) or self.statements > 6:
            return ()
        if (copy := _ELEMENT_COPY.search(statement)) and all(map(self._is_passed_on, copy.groups())):
            return ("READ", "WRITE")
        if re.search(r"\bfree\((\w+)\)", statement) and self.statements <= 2:
            return ("",)
        loads = re.findall(r"(\w+)\[\d\]", statement)
        is_load = len(loads) > 1 and "<<" in statement and self.statements == 1
        return ("READ",) if is_load and set(loads) <= self.parameters else ()

    def _is_passed_on(self, expression: str) -> bool:
        """Made of parameters that the function has not set, or of plain aliases of them."""
        names = re.findall(r"[A-Za-z_]\w*", expression)
        aliases = {
            alias
            for alias, name in re.findall(r"\* ?(\w+) ?= ?\(?(\w+)\)? ?[;,]", self.body)
            if name in self.parameters
        }
        is_set = any(re.search(rf"\b{name} ?=[^=]", self.body) for name in self.parameters.intersection(names))
        return (
            bool(names)
            and set(names) <= self.parameters | aliases
            and not is_set
            and not re.search(r"[-*\[.]|\+ ?\d", expression)
        )
