"""Fuzzes the public functions whose one argument is bytes or text, with Atheris from the user's environment."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast.runners.fuzzer import FuzzResult
from ousast.runners.testcases.fuzzer import FOUND, TestcaseFuzzer, files_in
from ousast.runners.testcases.marker_search import MarkerResult, MarkerSearch, RaisedError
from ousast.source import tree
from ousast.source.polyglot.files import is_product

_DRIVER = Path(__file__).with_name("driver.py.txt")
_MOST_MEASURED = 2000
_TYPE_BY_NAME = {"text": "str", "string": "str", "line": "str", "data": "bytes", "buffer": "bytes"}


class _Entry(NamedTuple):
    module: str
    name: str
    takes: str
    file: str


class AtherisFuzzer(TestcaseFuzzer[_Entry]):
    sign_of_fuzzing = r"(?:INITED|DONE) +cov: (\d+)"

    def _build_entries(self) -> dict[str, _Entry]:
        wanted = (
            one for one in self._find_entries() if not self._runner.settings.excludes_function(one.file, one.name)
        )
        return {f"{entry.module}.{entry.name}": entry for entry in wanted}

    def _fuzz_entry(self, name: str, entry: _Entry, seconds: int) -> tuple[FuzzResult, dict[str, bytes]]:
        options = f"-max_total_time={seconds} -timeout=5 -print_final_stats=1 corpus"
        script = f"python3 -B driver.py {entry.module} {entry.name} {entry.takes} {options}"
        with self._turn(
            name, seconds, script, self._runner.stage.inputs, {"driver.py": _DRIVER.read_bytes()}
        ) as result:
            start = f"from {entry.module} import {entry.name}\n\n{entry.name}(".encode()
            testcases = {place: start + argument + b")\n" for place, argument in files_in(result, FOUND).items()}
            corpus = list(files_in(result, "corpus", _MOST_MEASURED).values())
        executions = re.search(r"number_of_executed_units: (\d+)", result.output)
        edges = re.findall(self.sign_of_fuzzing, result.output)
        problem = self._measure(entry, corpus)
        if not (edges or (problem and problem.is_for_another_platform(self._lines))):
            cause = problem.error if problem else result.complaint.rpartition("\n")[2]
            self._note_gap(name, cause, lacks_a_dependency=bool(problem and problem.missing))
        has_grown = result.ok and len(set(edges)) > 1
        return FuzzResult(int(executions[1]) if executions else 0, result.seconds, has_grown=has_grown), testcases

    def _folder_of(self, entry: _Entry) -> str:
        return os.path.dirname(entry.file) or "."

    def _measure(self, entry: _Entry, corpus: Sequence[bytes]) -> RaisedError | None:
        """Call the function on its saved fuzzing inputs, and record which lines run.

        Return the error if the function's module cannot be imported.
        """
        arguments = (data.decode(errors="replace") if entry.takes == "str" else data for data in (b"", *corpus))
        calls = [f"from {entry.module} import {entry.name}\n{entry.name}({argument!a})" for argument in arguments]
        search = MarkerSearch(self._runner.executor, self._options.measuring)
        answers = search.send([{"id": entry.name, "file": entry.file, "testcases": calls}])
        return answers.get(entry.name, MarkerResult()).problem

    def _find_entries(self) -> Iterator[_Entry]:
        for path, _ in tree.walk(self._runner.tree):
            module = re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".")
            if path.endswith(".py") and is_product(path) and re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", module):
                with suppress(SyntaxError, ValueError, RecursionError):
                    for node in ast.parse("\n".join(self._lines(path))).body:
                        if isinstance(node, ast.FunctionDef) and node.name[0] != "_" and (takes := _takes(node.args)):
                            yield _Entry(module, node.name, takes, path)


def _takes(parameters: ast.arguments) -> str | None:
    positional = [*parameters.posonlyargs, *parameters.args]
    if not positional or len(positional) - len(parameters.defaults) > 1 or None in parameters.kw_defaults:
        return None
    first = positional[0]
    declared = ast.unparse(first.annotation) if first.annotation else _TYPE_BY_NAME.get(first.arg)
    return declared if declared in ("str", "bytes") else None
