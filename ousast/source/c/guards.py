"""Finds the conditions that decide whether a line of a C or C++ function runs."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from ousast.source import access
from ousast.source.c.grammar import HEAD, body_at
from ousast.source.c.masking import mask
from ousast.source.c.parsing import line_starts
from ousast.source.caps import show
from ousast.source.facts import Function, last_component

_WIDTH = 200
_TRUE, _FALSE = b"must be true", b"must be false"
_JUMPS = {"return_statement", "goto_statement", "break_statement", "continue_statement", "throw_statement"}
_NEVER_RETURNS = re.compile(rb"(std::)?(_?exit|_Exit|abort|(sig)?longjmp)\s*\(")
_ANY_CALLEE = rb"(?!(?:if|for|while|switch|return|sizeof)\b)\w+(?=\s*\()"


class Guard(NamedTuple):
    line: int
    text: str


class _Condition(NamedTuple):
    verdict: bytes
    condition: Node
    check_end: int = 0
    """For an earlier check, such as `if (bad) return;`, the offset at which it ends. It is 0 for an enclosing one."""


def guards(source_root: Path, function: Function, line: int, callee: str = "") -> list[Guard]:
    """Return the conditions under which a line runs, in source order.

    If the line has several calls, the conditions are those of the call to `callee`, or else of the last call.
    """
    try:
        source = access.load(source_root, function.file)
    except access.Refused:
        return []
    starts = [*line_starts(source), len(source)]
    if not function.first_line <= line <= min(function.last_line, len(starts) - 1):
        return []
    masked = mask(source, focus=starts[line - 1])
    point = starts[line - 1] + _column(masked.skeleton[starts[line - 1] : starts[line]], callee)
    if not (body := body_at(function.file, source, masked, point)):
        return []
    point -= body.shift
    bypassed = _bypassed(HEAD + masked.skeleton[body.span], point)
    return [
        Guard(
            bisect_right(starts, condition.start_byte + body.shift),
            show(verdict + b": " + _text(condition), _WIDTH),
        )
        for verdict, condition, check_end in sorted(_conditions(body.root, point), key=lambda d: d[1].start_byte)
        if _text(condition) not in (b"1", b"true") and not any(check_end in span for span in bypassed)
    ]


def _column(line: bytes, callee: str) -> int:
    named = rb"\b%b\b" % re.escape(last_component(callee).encode())
    if callee and (mention := re.search(named, line)):
        return mention.start()
    calls = [call.start() for call in re.finditer(rb"\b" + _ANY_CALLEE, line)]
    return calls[-1] if calls else len(line) - len(line.lstrip())


def _bypassed(skeleton: bytes, point: int) -> list[range]:
    """Return the ranges of code that a `goto` can skip on its way to a label before the offset `point`."""
    labels = {label[1]: label.start() for label in re.finditer(rb"\b(\w++)\s*+:(?!:)", skeleton)}
    jumps = ((jump.start(), labels.get(jump[1], 0)) for jump in re.finditer(rb"\bgoto\s+(\w+)", skeleton))
    return [range(start, label + 1) for start, label in jumps if label <= point]


def _conditions(parent: Node, point: int) -> Iterator[_Condition]:
    switch = None
    while (child := parent.first_child_for_byte(point)) and child.start_byte <= point:
        if parent.type in ("compound_statement", "case_statement"):
            for earlier in parent.named_children:
                if earlier.end_byte <= child.start_byte:
                    yield from _passed_checks(earlier)
        if parent.type == "switch_statement":
            switch = parent.child_by_field_name("condition")
        if switch and child.type == "case_statement":
            yield _Condition(_case_verdict(child), switch)
        yield from _enclosing(parent, child)
        parent = child


def _enclosing(parent: Node, child: Node) -> Iterator[_Condition]:
    field = parent.child_by_field_name
    if parent.type == "binary_expression" and child == field("right") and (left := field("left")):
        operator = field("operator")
        if operator and operator.type in ("&&", "and", "||", "or"):
            yield _Condition(_TRUE if operator.type in ("&&", "and") else _FALSE, left)
    elif parent.type == "for_range_loop" and child == field("body") and (items := field("right")):
        yield _Condition(b"must not be empty", items)
    elif parent.type not in ("do_statement", "switch_statement") and (condition := field("condition")):
        if child in (field("consequence"), field("body"), field("update")):
            yield _Condition(_TRUE, condition)
        elif child == field("alternative"):
            yield _Condition(_FALSE, condition)


def _passed_checks(statement: Node) -> Iterator[_Condition]:
    """Yield the conditions that must hold for execution to continue past `statement`."""
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        if node.type in ("compound_statement", "else_clause", "labeled_statement"):
            waiting += node.named_children
        elif node.type == "if_statement" and (condition := node.child_by_field_name("condition")):
            taken, other = node.child_by_field_name("consequence"), node.child_by_field_name("alternative")
            for verdict, exit_, survivor in ((_FALSE, taken, other), (_TRUE, other, taken)):
                if exit_ and _leaves(exit_):
                    yield _Condition(verdict, condition, statement.end_byte)
                    waiting += filter(None, [survivor])
                    break


def _leaves(statement: Node) -> bool:
    """Return whether `statement` always jumps away, so that execution never continues past it."""
    waiting: list[Node | None] = [statement]
    while waiting:
        node = waiting.pop()
        if not node:
            return False
        if node.type in ("compound_statement", "else_clause", "case_statement") and node.named_children:
            waiting.append(node.named_children[-1])
        elif node.type == "if_statement":
            waiting += map(node.child_by_field_name, ("consequence", "alternative"))
        elif node.type not in _JUMPS and not _NEVER_RETURNS.match(node.text or b""):
            return False
    return True


def _case_verdict(case: Node) -> bytes:
    """Return a text such as `must be 1 or 2`, with the labels that reach this switch case, even by falling through."""
    siblings = case.parent.named_children if case.parent else []
    before = [node for node in siblings if node.type == "case_statement" and node.end_byte <= case.start_byte]
    falling = list(takewhile(lambda node: not _leaves(node), reversed(before)))
    values = [node.child_by_field_name("value") for node in (*reversed(falling), case)]
    labels = b" or ".join(_text(value) if value else b"none of the cases" for value in values)
    # The value that is switched on comes after the labels, and must not be cut off.
    return b"must be " + (labels if len(labels) < _WIDTH // 2 else b"... " + labels[-_WIDTH // 2 :])


def _text(node: Node) -> bytes:
    text = node.text or b""
    if node.type in ("parenthesized_expression", "condition_clause"):
        text = text[1:-1]
    return re.sub(rb"\s*\n\s*", b" ", text[: 20 * _WIDTH].strip())
