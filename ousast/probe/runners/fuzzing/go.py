"""Go's native fuzzing, of the tree's own Fuzz functions and of its exported functions that take bytes or a string."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.probe.runners.fuzzing.fuzzer import FOUND, Fuzzer, Stint, files_in
from ousast.probe.runners.launching import fuzz_testcase
from ousast.probe.runners.scripts import PROGRAM
from ousast.probe.runners.staging import BUILD_LIMITS
from ousast.source import tree
from ousast.storage import digest

_GENERATED = "ousastfuzz"
_TEXTS = {"[]byte", "string"}
_NOT_IMPORTABLE = r"(^|/)(internal|vendor|testdata|[._][^/]*)/"
_DRIVER = Path(__file__).with_name("driver.go.txt")
_FUZZ_FUNCTION = """
func Fuzz{name}(f *testing.F) {{
	f.Fuzz(func(_ *testing.T, {parameters}) {{
		defer keep({arguments})
		target.{name}({exact})
	}})
}}
"""
_TESTCASE = 'package main\n\nimport target "{package}"\n\nfunc main() {{\n\ttarget.{name}({arguments})\n}}\n'


class _Entry(NamedTuple):
    folder: str
    name: str
    types: tuple[str, ...] = ()
    """Of its parameters. There are none for a Fuzz function of the tree."""


class GoFuzzer(Fuzzer):
    def prepare(self) -> list[str]:
        self._entries = {os.path.normpath(f"{one.folder}/{one.name}"): one for one in self._find_entries()}
        groups: dict[Path, list[_Entry]] = {}
        for entry in self._entries.values():
            groups.setdefault(self._binary(entry), []).append(entry)
        for binary, entries in groups.items():
            if not binary.exists():
                self._compile(binary, entries)
        return [name for name, entry in self._entries.items() if self._binary(entry).exists()]

    def run(self, entry: str, seconds: int) -> Stint:
        folder, name, types = chosen = self._entries[entry]
        function = f"Fuzz{name}" if types else name
        options = f"-test.run='^$' -test.fuzz='^{function}$' -test.fuzztime={seconds}s -test.parallel=1"
        options += " -test.fuzzminimizetime=100x -test.fuzzcachedir=corpus"
        seeds = shlex.quote(f"tree/{folder}/testdata")
        script = f"{{ [ ! -d {seeds} ] || cp -RL {seeds} .; }} && ./{PROGRAM} {options}"
        with self._stint(entry, seconds, script, {PROGRAM: self._binary(chosen)}, {}) as result:
            if types:
                calls = (arguments.decode(errors="replace") for arguments in files_in(result, FOUND))
                package = self._import_path(folder)
                suspects = [_TESTCASE.format(package=package, name=name, arguments=one).encode() for one in calls]
            else:
                failing = [] if result.ok else files_in(result, f"testdata/fuzz/{name}")
                suspects = [fuzz_testcase(folder, name, one) for one in failing]
            progress = re.findall(r"execs: (\d+) .*new interesting: (\d+)", result.output) or [(0, 0)]
        executions, news = map(int, progress[-1])
        return Stint(suspects, executions, result.ok and news > 0)

    def _find_entries(self) -> Iterator[_Entry]:
        for path, _ in tree.walk(self._prober.tree):
            folder = os.path.dirname(path) or "."
            if not path.endswith(".go") or not re.fullmatch(r"[\w./-]+", folder) or tree.is_vendored(path):
                continue
            text = "\n".join(self._prober.places.lines(path))
            if path.endswith("_test.go"):
                yield from (
                    _Entry(folder, name) for name in re.findall(r"(?m)^func (Fuzz\w*)\(\w+ \*testing\.F\)", text)
                )
            elif not (re.search(_NOT_IMPORTABLE, path) or re.search(r"(?m)^(package main\b|//go:build)", text)):
                for name, parameters in re.findall(r"(?m)^func (?!Must)([A-Z]\w*)\(([^()]+)\)", text):
                    if set(types := _types(parameters)) <= _TEXTS | {"bool"} and _TEXTS & set(types):
                        yield _Entry(folder, name, types)

    def _compile(self, binary: Path, entries: list[_Entry]) -> None:
        folder, files = entries[0].folder, {}
        cache = binary.with_name("cache")
        inputs = self._prober.stage.inputs | ({"earlier": cache} if cache.exists() else {})
        script = '[ ! -d earlier ] || { cp -Rs "$HOME/earlier" cache && rm -f cache/trim.txt; }\ncp -R tree/. copy && '
        if entries[0].types:
            driver = _DRIVER.read_text().replace("@PACKAGE@", self._import_path(folder))
            files["driver_test.go"] = (driver + "".join(map(_fuzz_function, entries))).encode()
            script += f"mkdir copy/{_GENERATED} && mv driver_test.go copy/{_GENERATED} && "
        package = _GENERATED if entries[0].types else folder
        # With -fuzz, Go would instrument the standard library too, which takes far longer to build and to run.
        script += f'cd copy && go test -c -vet=off -gcflags=./...=-d=libfuzzer -o "$HOME/{PROGRAM}" ./{package}'
        with self._sandbox.run(self._prober.runner.job(script, inputs, files, BUILD_LIMITS)) as result:
            if not cache.exists():
                result.keep("cache", cache)
            if not (result.ok and result.keep(PROGRAM, binary)):
                self.notes.append(f"The package {folder} was not fuzzed: {' '.join(result.complaint.split())[:300]}")

    def _binary(self, entry: _Entry) -> Path:
        return self._prober.stage.folder / "fuzzing" / digest(entry.folder, _DRIVER.read_bytes() * bool(entry.types))

    def _import_path(self, folder: str) -> str:
        module = re.search(r'(?m)^module\s+"?([\w./~-]+)', "\n".join(self._prober.places.lines("go.mod")))
        return os.path.normpath(f"{module[1] if module else ''}/{folder}")


def _types(parameters: str) -> tuple[str, ...]:
    """In `a, b string`, the first has the type of the second."""
    types: list[str] = []
    for words in reversed([part.split() for part in parameters.split(",") if part.strip()]):
        types.insert(0, words[-1] if len(words) > 1 or not types else types[0])
    return tuple(types)


def _fuzz_function(entry: _Entry) -> str:
    names = [f"input{number}" for number in range(len(entry.types))]
    parameters = ", ".join(f"{name} {kind}" for name, kind in zip(names, entry.types, strict=True))
    exact = (f"exact({name})" if kind == "[]byte" else name for name, kind in zip(names, entry.types, strict=True))
    return _FUZZ_FUNCTION.format(
        name=entry.name, parameters=parameters, arguments=", ".join(names), exact=", ".join(exact)
    )
