"""Presents a tree-sitter parse tree in terms that every language shares.

Each node has a "role", such as `call`, which comes from its type or from the language's query. It also has named
"parts", such as `arguments`, which come from that query or else from the grammar's fields.
"""

import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from ousast.source.batches import at_most
from ousast.source.polyglot.model import SELF
from ousast.source.polyglot.rules import Rules

_ROLES = ("call", "function", "class", "member", "index", "assign", "append", "keyword", "ignored")
DEEPEST = 120
"""Code that is nested deeper than this is skipped, so that no file can exhaust the stack."""

_LONGEST_TEXT = 600
_LONGEST_PATH = 160
_MOST_DECORATORS = 20
_CHUNK = 1 << 14
_BRACKETS = (b"()", b"[]", b"{}", b"<>")
_MOST_UNCLOSED = 2000
_MOST_OPEN_MATCHES = 1024
_SECONDS, _SECONDS_PER_BYTE = 2, 4e-6
_GRACE_SECONDS = 0.5
_SEPARATOR = re.compile(r"::|\\|->")


class Syntax:
    def __init__(self, rules: Rules, source: bytes) -> None:
        self.rules = rules
        self.source = source
        self.root, matches = _parse(rules, source)
        self.tests: set[int] = set()
        """The ids of the nodes that are conditions, as in an `if`. Input is not traced onward from a condition."""
        self.exports: set[str] = set()
        self._line_starts = [0, *(newline.end() for newline in re.finditer(b"\n", source))]
        self._roles: dict[int, str] = {}
        self._parts: dict[int, dict[str, list[Node]]] = defaultdict(dict)
        self._paths: dict[int, str] = {}
        self.imports: list[dict[str, str]] = []
        for captures in matches:
            self._note(captures)

    def role(self, node: Node) -> str:
        return self._roles.get(node.id) or self.rules.nodes.get(node.type, "")

    def part(self, node: Node, name: str) -> Node | None:
        captured = self._parts.get(node.id, {}).get(name)
        return captured[0] if captured else node.child_by_field_name(name)

    def children(self, node: Node | None) -> list[Node]:
        nodes = self.rules.nodes
        return [child for child in node.named_children if nodes.get(child.type) != "ignored"] if node else []

    def text(self, node: Node | None, longest: int = _LONGEST_TEXT) -> str:
        return self.between(node.start_byte, node.end_byte, longest) if node else ""

    def between(self, start: int, end: int, longest: int = _LONGEST_TEXT) -> str:
        return self.source[start : min(end, start + longest)].decode(errors="replace")

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def span(self, node: Node) -> tuple[int, int]:
        """Return a node's first and last line, counting from its first decorator."""
        return self.line(self._start(node)), self.line(max(node.start_byte, node.end_byte - 1))

    def header(self, node: Node) -> str:
        """Return the text of a definition's decorators, modifiers and signature."""
        body = self.part(node, "body")
        return self.between(self._start(node), body.start_byte if body else node.end_byte, 4 * _LONGEST_TEXT)

    def path(self, node: Node | None, depth: int = 0) -> str:
        """Return an expression as a dotted path such as `a.b().c`, with `?` for each part that has no name."""
        if not node or depth > DEEPEST:
            return "?"
        if node.id not in self._paths:
            self._paths[node.id] = self._path(node, depth + 1)[-_LONGEST_PATH:]
        return self._paths[node.id]

    def callee(self, call: Node, depth: int = 0) -> str:
        """Return the dotted name that a call calls. For a built-in statement such as PHP's `echo`, the node's type."""
        if function := self.part(call, "function"):
            return self.path(function, depth)
        name, receiver = self.part(call, "name"), self.part(call, "object")
        if name and receiver:
            return f"{self.path(receiver, depth)}.{self.path(name, depth)}"
        return self.path(name, depth) if name else call.type

    def bound(self, pattern: Node, depth: int = 0) -> Iterator[str]:
        """Yield the variables that a parameter, or the left side of an assignment, gives a value to."""
        if self.role(pattern) == "name":
            yield self.path(pattern)
        elif depth < DEEPEST:
            inner = [child for field in ("name", "pattern", "left") for child in pattern.children_by_field_name(field)]
            for child in inner or self.children(pattern):
                if child != pattern.child_by_field_name("type") and self.role(child) != "decorator":
                    yield from self.bound(child, depth + 1)

    def parameters(self, function: Node) -> list[tuple[list[str], str]]:
        """Return, for each parameter of a function, the variables that it introduces and the text that declares it."""
        listed = self.part(function, "parameters") or self.part(function, "parameter")
        found = []
        for node in [listed] if listed and self.role(listed) == "name" else self.children(listed):
            names, text = list(self.bound(node)), self.text(node)
            if len(node.children_by_field_name("name")) > 1:
                found += [([name], text) for name in names]
            elif names and names != [SELF]:
                found.append((names, text))
        return found

    def _path(self, node: Node, depth: int) -> str:
        match self.role(node):
            case "name":
                return _name(self.rules, self.source[node.start_byte : node.end_byte][:_LONGEST_PATH])
            case "member":
                receiver = self.part(node, "object")
                return f"{self.path(receiver, depth) if receiver else SELF}.{self.path(self.part(node, 'name'), depth)}"
            case "call":
                return f"{self.callee(node, depth)}()"
            case "index":
                return f"{self.path(self.part(node, 'object'), depth)}[]"
            case "" | "argument" if len(inner := self.children(node)) == 1:
                return self.path(inner[0], depth)
        return "?"

    def _start(self, node: Node) -> int:
        for _ in range(_MOST_DECORATORS):
            before = node.prev_named_sibling
            if not before or self.role(before) != "decorator":
                break
            node = before
        return node.start_byte

    def _note(self, captures: dict[str, list[Node]]) -> None:
        if "import" in captures:
            self.imports.append({name: self.text(nodes[0]).strip("\"'`") for name, nodes in captures.items()})
        elif "test" in captures:
            self.tests.add(captures["test"][0].id)
        elif "export" in captures:
            self.exports.add(self.text(captures["export"][0]))
        else:
            role = next(name for name in _ROLES if name in captures)
            node = captures.pop(role)[0]
            self._roles[node.id] = role
            self._parts[node.id] |= captures


@lru_cache(maxsize=1 << 14)
def _name(rules: Rules, spelled: bytes) -> str:
    name = _SEPARATOR.sub(".", spelled.decode(errors="replace").partition("<")[0]).strip(".")
    if rules["self"].fullmatch(name):
        return SELF
    return f"{SELF}.{name[1:]}" if rules["field"].match(name) else name


def _parse(rules: Rules, source: bytes) -> tuple[Node | None, list[dict[str, list[Node]]]]:
    """Parse a file, and return its root node and the matches of the language's query.

    If that takes too long, return None and no matches. Some malformed files would take hours.
    """
    seconds = _SECONDS + _SECONDS_PER_BYTE * len(source)
    deadline = time.thread_time() + seconds

    def is_late(*_: object) -> bool:
        return time.thread_time() > deadline

    # A parser that meets the end with thousands of brackets open cannot be interrupted.
    if any(source.count(opening) - source.count(closing) > _MOST_UNCLOSED for opening, closing in _BRACKETS):
        return None, []
    parser = Parser(_grammar(rules))
    try:
        with at_most(seconds + _GRACE_SECONDS):
            tree = parser.parse(lambda offset, _: source[offset : offset + _CHUNK], progress_callback=is_late)
    except ValueError:
        return None, []
    cursor = QueryCursor(_query(rules), match_limit=_MOST_OPEN_MATCHES)
    cursor.set_max_start_depth(DEEPEST)
    matches = cursor.matches(tree.root_node, progress_callback=is_late)
    return (None, []) if is_late() else (tree.root_node, [captures for _, captures in matches])


@cache
def _grammar(rules: Rules) -> Language:
    package, _, function = rules.grammar.partition(":")
    return Language(getattr(import_module(package), function)())


@cache
def _query(rules: Rules) -> Query:
    return Query(_grammar(rules), rules.query)
