"""Runs Go's own fuzzer on the tree's Fuzz functions, and on its exported functions that take bytes or a string."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ousast.runners.fuzzer import FuzzResult
from ousast.runners.go.language import Go, fuzz_testcase, module_path
from ousast.runners.testcases.fuzzer import FOUND, TestcaseFuzzer, files_in
from ousast.runners.testcases.language import PROGRAM
from ousast.runners.testcases.staging import BUILD_LIMITS
from ousast.source import tree
from ousast.storage import digest

_GENERATED = "ousastfuzz"
_TEXTS = {"[]byte", "string"}
_DRIVER = Path(__file__).with_name("driver.go.txt")
_FUZZ_FUNCTION = """
func Fuzz{name}(f *testing.F) {{
	f.Fuzz(func(_ *testing.T, {parameters}) {{
		defer keep({arguments})
		target.{name}({exact})
	}})
}}
"""
_FILES = "".join(
    "{{range ." + kind + "}}{{$.ImportPath}}/{{println .}}{{end}}"
    for kind in ("GoFiles", "CgoFiles", "TestGoFiles", "XTestGoFiles")
)
_OWN_PACKAGES = "go list -deps -f '{{if .Module}}{{if .Module.Main}}{{.ImportPath}}{{end}}{{end}}'"
_PROFILE = "cover.out"
_BLOCK = r"(?m)^(.+):(\d{1,9})\.\d+,(\d{1,9})\.\d+ [1-9]\d* (\d{1,19})$"
# Go writes no profile while it fuzzes, so the corpus is run once more as a test.
_TURN = """\
mkdir -p testdata "measuring/testdata/fuzz/{function}" && {{ [ ! -d {seeds} ] || cp -RL {seeds} .; }} || exit
cp -R testdata measuring
./{program} {options}
status=$?
cp -R "corpus/{function}" measuring/testdata/fuzz 2>/dev/null
cd measuring && ../{program} -test.run='^{function}$' -test.timeout=10s -test.coverprofile=../{profile} >/dev/null 2>&1
exit $status"""
_TESTCASE = 'package main\n\nimport target "{package}"\n\nfunc main() {{\n\ttarget.{name}({arguments})\n}}\n'


class _Entry(NamedTuple):
    folder: str
    name: str
    types: tuple[str, ...] = ()
    """The parameter types of the function to fuzz. It is empty if that is one of the tree's own `Fuzz...` tests."""


class GoFuzzer(TestcaseFuzzer[_Entry]):
    sign_of_fuzzing = r"execs: [1-9]|Failing input written"

    @cached_property
    def _go(self) -> Go:
        assert isinstance(self._runner.language, Go)
        return self._runner.language

    def _build_entries(self) -> dict[str, _Entry]:
        entries = {os.path.normpath(f"{one.folder}/{one.name}"): one for one in self._find_entries()}
        groups: dict[Path, list[_Entry]] = {}
        for entry in entries.values():
            groups.setdefault(self._binary(entry), []).append(entry)
        for binary, group in groups.items():
            if not binary.exists():
                self._compile(binary, group)
        return {name: entry for name, entry in entries.items() if self._binary(entry).exists()}

    def _fuzz_entry(self, name: str, entry: _Entry, seconds: int) -> tuple[FuzzResult, dict[str, bytes]]:
        function = f"Fuzz{entry.name}" if entry.types else entry.name
        options = f"-test.run='^$' -test.fuzz='^{function}$' -test.fuzztime={seconds}s -test.parallel=1"
        options += " -test.fuzzminimizetime=100x -test.fuzzcachedir=corpus"
        seeds = shlex.quote(f"tree/{entry.folder}/testdata")
        script = _TURN.format(seeds=seeds, program=PROGRAM, options=options, function=function, profile=_PROFILE)
        inputs = {"tree": self._runner.tree, PROGRAM: self._binary(entry)}
        failures = f"testdata/fuzz/{function}"
        with self._turn(name, seconds, script, inputs, {}, (_PROFILE, failures)) as result:
            if entry.types:
                testcases = {place: self._call(entry, one) for place, one in files_in(result, FOUND).items()}
            else:
                failing = {} if result.ok else files_in(result, failures)
                testcases = {file: fuzz_testcase(entry.folder, function, one) for file, one in failing.items()}
            has_measured = self._log_lines(entry, (result.read(_PROFILE) or b"").decode(errors="replace"))
        progress = re.findall(r"execs: (\d+) .*new interesting: (\d+)", result.output) or [(0, 0)]
        executions, new_inputs = map(int, progress[-1])
        if not (executions or testcases or has_measured):
            self._note_gap(name, result.output)
        return FuzzResult(executions, result.seconds, has_grown=result.ok and new_inputs > 0), testcases

    def _call(self, entry: _Entry, arguments: bytes) -> bytes:
        package, literals = self._import_path(entry.folder), arguments.decode(errors="replace")
        return _TESTCASE.format(package=package, name=entry.name, arguments=literals).encode()

    def _log_lines(self, entry: _Entry, profile: str) -> bool:
        """Record the source lines that a Go coverage profile lists, and which ran. Return whether it listed any."""
        code: dict[str, list[int]] = defaultdict(list)
        reached: dict[str, list[int]] = defaultdict(list)
        for name, first, last, count in re.findall(_BLOCK, profile):
            file = self._path_in_tree(name, self._go.module_of(entry.folder))
            lines = range(int(first), min(int(last), len(self._lines(file))) + 1)
            code[file] += lines
            reached[file] += lines if int(count) else ()
        self._runner.stage.log_lines(reached, code)
        return bool(code)

    def _folder_of(self, entry: _Entry) -> str:
        return entry.folder

    def _find_entries(self) -> Iterator[_Entry]:
        files = (path for module in self._go.modules or ["."] for path in self._files(module))
        for path in (path for path in files if not tree.is_vendored(path)):
            for entry in self._entries_in(path, os.path.dirname(path) or "."):
                if not self._runner.settings.excludes_function(path, entry.name):
                    yield entry

    def _files(self, module: str) -> list[str]:
        """Return the files of a Go module that are compiled on this platform, including its tests."""
        script = f"cd tree/{shlex.quote(module)} && go list -e -f '{_FILES}' ./... >\"$HOME/files\""
        with self._options.fuzzing.run(self._go.job(script, self._runner.stage.inputs, {}, BUILD_LIMITS)) as result:
            if not result.ok:
                self._note_gap(f"The module in {module}", result.complaint)
            listed = (result.read("files") or b"").decode(errors="replace").splitlines()
        return [self._path_in_tree(name, module) for name in listed if name]

    def _entries_in(self, path: str, folder: str) -> Iterator[_Entry]:
        text = "\n".join(self._lines(path))
        if path.endswith("_test.go"):
            yield from (_Entry(folder, name) for name in re.findall(r"(?m)^func (Fuzz\w*)\(\w+ \*testing\.F\)", text))
        elif self._go.is_importable(path) and not re.search(r"(?m)^package main\b", text):
            for name, parameters in re.findall(r"(?m)^func (?!Must)([A-Z]\w*)\(([^()]+)\)", text):
                if set(types := _types(parameters)) <= _TEXTS | {"bool"} and _TEXTS & set(types):
                    yield _Entry(folder, name, types)

    def _compile(self, binary: Path, entries: list[_Entry]) -> None:
        folder, module = entries[0].folder, self._go.module_of(entries[0].folder)
        package = tested = shlex.quote(f"./{os.path.relpath(folder, module)}")
        cache, files = binary.with_name("cache"), {}
        inputs = self._runner.stage.inputs | ({"earlier": cache} if cache.exists() else {})
        script = '[ ! -d earlier ] || { cp -Rs "$HOME/earlier" cache && rm -f cache/trim.txt; }\ncp -R tree/. copy && '
        script += f"cd copy/{shlex.quote(module)} && "
        if entries[0].types:
            driver = _DRIVER.read_text().replace("@PACKAGE@", self._import_path(folder))
            files["driver_test.go"] = (driver + "".join(map(_fuzz_function, entries))).encode()
            tested = f"./{_GENERATED}"
            script += f'mkdir {tested} && mv "$HOME/driver_test.go" {tested} && '
        # With -fuzz, Go would instrument the standard library too, which takes far longer to build and to run.
        options = f'-vet=off -gcflags=./...=-d=libfuzzer -coverpkg="$({_OWN_PACKAGES} {package} | paste -sd,)"'
        script += f'go test -c {options} -o "$HOME/{PROGRAM}" {tested}'
        with self._options.fuzzing.run(self._go.job(script, inputs, files, BUILD_LIMITS)) as result:
            if not cache.exists():
                result.keep("cache", cache)
            if not (result.ok and result.keep(PROGRAM, binary)):
                is_lacking = re.search(self._go.rules.missing_at_build, result.output) is not None
                self._note_gap(f"The package {folder}", result.complaint, lacks_a_dependency=is_lacking)

    def _binary(self, entry: _Entry) -> Path:
        """Return the path of the compiled test binary that fuzzes this function.

        The generated drivers of one package share a binary. Its name changes with the `exclude` setting, which decides
        the functions that get a driver.
        """
        driver = _DRIVER.read_bytes() if entry.types else b""
        return self._runner.stage.folder / "fuzzing" / digest(entry.folder, driver, repr(self._runner.settings.exclude))

    def _import_path(self, folder: str) -> str:
        module = self._go.module_of(folder)
        return os.path.normpath(f"{module_path(self._runner.tree, module)}/{os.path.relpath(folder, module)}")

    def _path_in_tree(self, imported: str, module: str) -> str:
        """Turn the name that Go gives a file, which starts with its module's import path, into a path in the tree."""
        return os.path.normpath(f"{module}/{imported.removeprefix(f'{module_path(self._runner.tree, module)}/')}")


def _types(parameters: str) -> tuple[str, ...]:
    """Return the type of each parameter in a Go parameter list. In `a, b string`, both are of type `string`."""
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
