"""Works out line coverage for Python.

Python's tracer reports only some lines of a multi-line statement, so all its lines count as run if any one did.
"""

import ast
from collections.abc import Iterator, Sequence, Set

from ousast.runners.measured import FileLines

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


def lines_of(text: Sequence[str], ran: Set[int]) -> FileLines:
    try:
        statements = list(_statements(ast.parse("\n".join(text).removeprefix("\ufeff")), is_inside=False))
    except (SyntaxError, ValueError, RecursionError):  # The target's interpreter may be newer than ours.
        return FileLines(set(), set())
    written = {number for number, line in enumerate(text, 1) if line.strip()[:1] not in ("", "#")}
    reached = (lines for lines in statements if not ran.isdisjoint(lines))
    return FileLines(written & set().union(*statements), written & set().union(*reached))


def _statements(node: ast.AST, *, is_inside: bool) -> Iterator[range]:
    """Yield the lines of each statement inside a function. For a compound statement, only its head counts."""
    if isinstance(node, ast.Lambda) and not is_inside:
        yield range(node.body.lineno, (node.body.end_lineno or 0) + 1)
        return
    children = list(ast.iter_child_nodes(node))
    if is_inside and isinstance(node, ast.stmt | ast.ExceptHandler) and _does_something(node):
        head = [child for child in children if not isinstance(child, _BLOCKS)]
        parts = [node] if head == children else [part for child in head for part in ast.walk(child)]
        yield range(node.lineno, max([node.lineno, *(getattr(part, "end_lineno", 0) for part in parts)]) + 1)
    is_inside = isinstance(node, _DEFINITIONS) or (is_inside and not isinstance(node, ast.ClassDef))
    for child in children:
        if isinstance(child, _BLOCKS) or not is_inside:
            yield from _statements(child, is_inside=is_inside)


def _does_something(node: ast.stmt | ast.ExceptHandler) -> bool:
    """Return whether a statement counts for coverage. Definitions, declarations and docstrings do not."""
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_hint = isinstance(node, ast.AnnAssign) and node.value is None
    return not (is_text or is_hint or isinstance(node, (*_DEFINITIONS, ast.ClassDef, ast.Global, ast.Nonlocal)))
