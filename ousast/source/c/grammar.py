"""The tree-sitter grammars and queries for C and C++.

A query captures `@call` (a callee), `@name` (any other use of a name), `@local` (a name that the body declares),
`@string`, `@number`, and `@compared` (a literal that input is likely to be checked against).
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import tree_sitter
import tree_sitter_c
import tree_sitter_cpp

from ousast.source.c.masking import Definition, Masked
from ousast.source.c.outline import outline
from ousast.source.tree import C_SOURCES

HEAD = b"void f()"
_C_QUERY = """
(call_expression function: (identifier) @call)
(identifier) @name
(_ declarator: (identifier) @local)
(string_literal) @string
(number_literal) @number
(binary_expression left: [(string_literal) (number_literal)] @compared operator: ["==" "!="])
(binary_expression operator: ["==" "!="] right: [(string_literal) (number_literal)] @compared)
(case_statement value: (number_literal) @compared)
(call_expression
  function: (_) @_comparison
  (#match? @_comparison "(?i)cmp|compare|eq|str(case)?str|memmem|match|prefix|with$")
  arguments: (argument_list (string_literal) @compared))
"""
_CPP_QUERY = """
(call_expression function: [(qualified_identifier) (template_function)] @call)
(call_expression function: (field_expression field: (_) @call))
(new_expression type: (_) @call)
(declaration type: [(type_identifier) (qualified_identifier) (template_type)] @name)
"""
_LAYER, _OVERLAP = 100, 2
_ONLY_IN_CPP = re.compile(rb"::|\btemplate\s*<|\b(?:class|namespace)\s+\w[\w\s]{0,80}[{:]")


class Dialect(NamedTuple):
    grammar: Callable[[], object]
    query: str


C = Dialect(tree_sitter_c.language, _C_QUERY)
CPP = Dialect(tree_sitter_cpp.language, _C_QUERY + _CPP_QUERY)


def dialect_of(file: str, skeleton: bytes) -> Dialect:
    plain_header = file.endswith(".h") and not _ONLY_IN_CPP.search(skeleton)
    return C if plain_header or file.endswith(C_SOURCES) else CPP


class Body(NamedTuple):
    """A function's body, parsed on its own with the placeholder `HEAD` in place of its signature."""

    definition: Definition
    span: slice
    root: tree_sitter.Node

    @property
    def shift(self) -> int:
        """The number to add to a byte offset in the parse tree `root` to get the offset in the file."""
        return int(self.span.start) - len(HEAD)


def body_at(file: str, source: bytes, masked: Masked, point: int) -> Body | None:
    """Return the parsed body of the function that contains the offset `point`, if there is one."""
    for found in outline(source, masked):
        if found.kind == "function" and found.body and found.body.start <= point < found.body.stop:
            return Body(found, found.body, _parse(dialect_of(file, masked.skeleton), HEAD + masked.code[found.body]))
    return None


def _parse(dialect: Dialect, code: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(_grammar(dialect)).parse(code).root_node


def captures(dialect: Dialect, code: bytes) -> dict[str, list[tree_sitter.Node]]:
    """Parse the code, and return the nodes that the C or C++ query matches, grouped by capture name such as `call`.

    A query's time grows with the square of the parse tree's depth. So a deep tree is queried a limited number of levels
    at a time.
    """
    cursor = tree_sitter.QueryCursor(_query(dialect))
    cursor.set_max_start_depth(_LAYER + _OVERLAP)
    root = _parse(dialect, code)
    found, tops = cursor.captures(root), _next_layer(root)
    if not tops:
        return found
    while tops:
        top = tops.pop()
        tops += _next_layer(top)
        for name, nodes in cursor.captures(top).items():
            found.setdefault(name, []).extend(nodes)
    return {name: list(dict.fromkeys(nodes)) for name, nodes in found.items()}


def _next_layer(top: tree_sitter.Node) -> list[tree_sitter.Node]:
    level = [top]
    for to_go in range(_LAYER, 0, -1):
        if not (level := [child for node in level if node.descendant_count > to_go for child in node.children]):
            break
    return level


@cache
def _grammar(dialect: Dialect) -> tree_sitter.Language:
    return tree_sitter.Language(dialect.grammar())


@cache
def _query(dialect: Dialect) -> tree_sitter.Query:
    return tree_sitter.Query(_grammar(dialect), dialect.query)
