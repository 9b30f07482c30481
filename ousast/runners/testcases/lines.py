"""Which lines of a staged tree have run, and which of its lines could."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ousast.runners.measured import FileLines, Measured
from ousast.runners.oracles.reports import LinesRun
from ousast.runners.testcases.staging import StagedTree
from ousast.source import access
from ousast.source.facts import Function
from ousast.source.polyglot.model import MODULE_CODE
from ousast.storage import digest, write_atomically

_NO_CODE = re.compile(r"\s*($|//|/\*|\*(/|\s|$))")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


class LineLog(NamedTuple):
    """It lies beside the staged tree, so it lasts as long as the code that it tells of."""

    stage: StagedTree

    def add(self, reached: LinesRun, code: LinesRun | None = None) -> None:
        """`code` has the lines that can run, if the language's own tool says so."""
        if reached or code:
            text = json.dumps([reached, code or {}], sort_keys=True)
            write_atomically(self.stage.folder / "lines" / f"{digest(text)}.json", text)

    def measured(self, functions: Callable[[], Iterable[Function]]) -> Measured:
        """Only lines inside functions count, and a file of which nothing is known is left out."""
        entries = [json.loads(path.read_text()) for path in self.stage.folder.glob("lines/*.json")]
        reached, code = (united(entry[part] for entry in entries) for part in (0, 1))
        spans: dict[str, set[int]] = defaultdict(set)
        for function in functions() if any(not file.endswith(".py") for file in reached.keys() - code) else ():
            if function.file in reached and function.name != MODULE_CODE:
                spans[function.file].update(range(function.first_line, function.last_line + 1))
        files = {}
        for file in {*reached, *code}:
            text, ran = access.own_lines(self.stage.tree, file), set(reached.get(file, ()))
            if file.endswith(".py"):
                files[file] = _of_python(text, ran)
            else:
                written = {number for number, line in enumerate(text, 1) if not _NO_CODE.match(line)}
                runnable = written.intersection(code.get(file, spans[file]))
                files[file] = FileLines(runnable, runnable & ran)
        return {file: lines for file, lines in files.items() if lines.code}


def united(parts: Iterable[LinesRun]) -> LinesRun:
    files: dict[str, set[int]] = defaultdict(set)
    for part in parts:
        for file, lines in part.items():
            files[file].update(lines)
    return {file: sorted(lines) for file, lines in files.items()}


def _of_python(text: Sequence[str], ran: set[int]) -> FileLines:
    """Python tells of only some lines of a long statement, so each statement counts as a whole."""
    try:
        statements = list(_statements(ast.parse("\n".join(text).removeprefix("\ufeff")), is_inside=False))
    except (SyntaxError, ValueError, RecursionError):  # The target's interpreter may be newer than ours.
        return FileLines(set(), set())
    written = {number for number, line in enumerate(text, 1) if line.strip()[:1] not in ("", "#")}
    reached = (lines for lines in statements if not ran.isdisjoint(lines))
    return FileLines(written & set().union(*statements), written & set().union(*reached))


def _statements(node: ast.AST, *, is_inside: bool) -> Iterator[range]:
    """The lines of each statement inside a function. Of a compound one, those of its head."""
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
    """Definitions, declarations and docstrings do not."""
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_hint = isinstance(node, ast.AnnAssign) and node.value is None
    return not (is_text or is_hint or isinstance(node, (*_DEFINITIONS, ast.ClassDef, ast.Global, ast.Nonlocal)))
