"""Atheris, from the user's environment, on public functions whose one argument is bytes or text."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast.runners.testcases.fuzzing.fuzzer import FOUND, Fuzzer, Stint, files_in
from ousast.runners.testcases.marker_search import MarkerResult, RaisedError
from ousast.source import tree
from ousast.source.polyglot.files import is_product

_DRIVER = Path(__file__).with_name("driver.py.txt")
_MOST_REPLAYED = 2000
_TYPE_BY_NAME = {"text": "str", "string": "str", "line": "str", "data": "bytes", "buffer": "bytes"}


class _Entry(NamedTuple):
    module: str
    name: str
    takes: str
    file: str


class AtherisFuzzer(Fuzzer):
    def prepare(self) -> list[str]:
        wanted = (
            one for one in self._find_entries() if not self._runner.settings.excludes_function(one.file, one.name)
        )
        self._entries = {f"{entry.module}.{entry.name}": entry for entry in wanted}
        return list(self._entries)

    def run(self, entry: str, seconds: int) -> Stint:
        module, name, takes, _ = self._entries[entry]
        options = f"-max_total_time={seconds} -timeout=5 -print_final_stats=1 corpus"
        script = f"python3 -B driver.py {module} {name} {takes} {options}"
        with self._stint(entry, seconds, script, {}, {"driver.py": _DRIVER.read_bytes()}) as result:
            start = f"from {module} import {name}\n\n{name}(".encode()
            suspects = [start + argument + b")\n" for argument in files_in(result, FOUND)]
            executions = re.search(r"number_of_executed_units: (\d+)", result.output)
            edges = re.findall(r"(?:INITED|DONE) +cov: (\d+)", result.output)
            corpus = files_in(result, "corpus", _MOST_REPLAYED)
        problem = self._replay(self._entries[entry], corpus)
        if not (edges or (problem and problem.is_for_another_platform(self._runner.places.lines))):
            cause = problem.error if problem else result.complaint.rpartition("\n")[2]
            self._note_gap(entry, cause, lacks_a_dependency=bool(problem and problem.missing))
        return Stint(suspects, int(executions[1]) if executions else 0, result.ok and len(set(edges)) > 1)

    def _replay(self, entry: _Entry, corpus: Sequence[bytes]) -> RaisedError | None:
        """Has a scout note the lines that the corpus runs. It gives the reason if the module does not load."""
        arguments = (data.decode(errors="replace") if entry.takes == "str" else data for data in (b"", *corpus))
        calls = [f"from {entry.module} import {entry.name}\n{entry.name}({argument!a})" for argument in arguments]
        scouts = self._runner.scouts._replace(sandbox=self._sandbox)
        answers = scouts.send([{"id": entry.name, "file": entry.file, "testcases": calls}])
        return answers.get(entry.name, MarkerResult()).problem

    def _find_entries(self) -> Iterator[_Entry]:
        for path, _ in tree.walk(self._runner.tree):
            module = re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".")
            if path.endswith(".py") and is_product(path) and re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", module):
                with suppress(SyntaxError, ValueError, RecursionError):
                    for node in ast.parse("\n".join(self._runner.places.lines(path))).body:
                        if isinstance(node, ast.FunctionDef) and node.name[0] != "_" and (takes := _takes(node.args)):
                            yield _Entry(module, node.name, takes, path)


def _takes(parameters: ast.arguments) -> str | None:
    positional = [*parameters.posonlyargs, *parameters.args]
    if not positional or len(positional) - len(parameters.defaults) > 1 or None in parameters.kw_defaults:
        return None
    first = positional[0]
    declared = ast.unparse(first.annotation) if first.annotation else _TYPE_BY_NAME.get(first.arg)
    return declared if declared in ("str", "bytes") else None
