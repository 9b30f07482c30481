"""Go's native fuzzing, of the tree's own Fuzz functions and of its exported functions that take bytes or a string."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.errors import BuildFailed
from ousast.runners.testcases import advice
from ousast.runners.testcases.fuzzing.fuzzer import FOUND, Fuzzer, Stint, files_in
from ousast.runners.testcases.launching import fuzz_testcase
from ousast.runners.testcases.lines import LineLog
from ousast.runners.testcases.scripts import PROGRAM
from ousast.runners.testcases.staging import BUILD_LIMITS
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
_FILES = "".join(
    "{{range ." + kind + "}}{{$.ImportPath}}/{{println .}}{{end}}"
    for kind in ("GoFiles", "CgoFiles", "TestGoFiles", "XTestGoFiles")
)
_LIST = f"cd tree && go list -e -f '{_FILES}' ./... >../files"
_OWN_PACKAGES = "go list -deps -f '{{if .Module}}{{if .Module.Main}}{{.ImportPath}}{{end}}{{end}}'"
_PROFILE = "cover.out"
_BLOCK = r"(?m)^(.+):(\d{1,9})\.\d+,(\d{1,9})\.\d+ [1-9]\d* (\d{1,19})$"
# Go writes no profile while it fuzzes, so the corpus is run once more as a test.
_STINT = """\
mkdir -p testdata "replay/testdata/fuzz/{function}" && {{ [ ! -d {seeds} ] || cp -RL {seeds} .; }} || exit
cp -R testdata replay
./{program} {options}
status=$?
cp -R "corpus/{function}" replay/testdata/fuzz 2>/dev/null
cd replay && ../{program} -test.run='^{function}$' -test.timeout=10s -test.coverprofile=../{profile} >/dev/null 2>&1
exit $status"""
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
        script = _STINT.format(seeds=seeds, program=PROGRAM, options=options, function=function, profile=_PROFILE)
        with self._stint(entry, seconds, script, {PROGRAM: self._binary(chosen)}, {}) as result:
            if types:
                calls = (arguments.decode(errors="replace") for arguments in files_in(result, FOUND))
                package = self._import_path(folder)
                suspects = [_TESTCASE.format(package=package, name=name, arguments=one).encode() for one in calls]
            else:
                failing = [] if result.ok else files_in(result, f"testdata/fuzz/{name}")
                suspects = [fuzz_testcase(folder, name, one) for one in failing]
            progress = re.findall(r"execs: (\d+) .*new interesting: (\d+)", result.output) or [(0, 0)]
            has_measured = self._note_lines((result.read(_PROFILE) or b"").decode(errors="replace"))
        executions, news = map(int, progress[-1])
        if not (executions or suspects or has_measured):
            self._note_gap(entry, result.output)
        return Stint(suspects, executions, result.ok and news > 0)

    def _note_lines(self, profile: str) -> bool:
        """Whether the profile told of any."""
        code: dict[str, list[int]] = defaultdict(list)
        reached: dict[str, list[int]] = defaultdict(list)
        for name, first, last, count in re.findall(_BLOCK, profile):
            file = name.removeprefix(f"{self._import_path('.')}/")
            lines = range(int(first), min(int(last), len(self._runner.places.lines(file))) + 1)
            code[file] += lines
            reached[file] += lines if int(count) else ()
        LineLog(self._runner.stage).add(reached, code)
        return bool(code)

    def _files(self) -> list[str]:
        """The module's files that Go builds on this platform, tests too."""
        job = self._runner.setup.job(_LIST, self._runner.stage.inputs, {}, BUILD_LIMITS)
        with self._sandbox.run(job) as result:
            if not result.ok:
                raise BuildFailed(f"Go could not list the packages: {result.complaint}")
            listed = (result.read("files") or b"").decode(errors="replace").splitlines()
        return [name.removeprefix(f"{self._import_path('.')}/") for name in listed if name]

    def _find_entries(self) -> Iterator[_Entry]:
        for path in self._files():
            folder = os.path.dirname(path) or "."
            if not re.fullmatch(r"[\w./-]+", folder) or tree.is_vendored(path):
                continue
            text = "\n".join(self._runner.places.lines(path))
            entries = _entries_in(path, folder, text)
            yield from (entry for entry in entries if not self._runner.settings.excludes_function(path, entry.name))

    def _compile(self, binary: Path, entries: list[_Entry]) -> None:
        folder, files = entries[0].folder, {}
        cache = binary.with_name("cache")
        inputs = self._runner.stage.inputs | ({"earlier": cache} if cache.exists() else {})
        script = '[ ! -d earlier ] || { cp -Rs "$HOME/earlier" cache && rm -f cache/trim.txt; }\ncp -R tree/. copy && '
        if entries[0].types:
            driver = _DRIVER.read_text().replace("@PACKAGE@", self._import_path(folder))
            files["driver_test.go"] = (driver + "".join(map(_fuzz_function, entries))).encode()
            script += f"mkdir copy/{_GENERATED} && mv driver_test.go copy/{_GENERATED} && "
        package = _GENERATED if entries[0].types else folder
        # With -fuzz, Go would instrument the standard library too, which takes far longer to build and to run.
        options = f'-vet=off -gcflags=./...=-d=libfuzzer -coverpkg="$({_OWN_PACKAGES} ./{folder} | paste -sd,)"'
        script += f'cd copy && go test -c {options} -o "$HOME/{PROGRAM}" ./{package}'
        with self._sandbox.run(self._runner.setup.job(script, inputs, files, BUILD_LIMITS)) as result:
            if not cache.exists():
                result.keep("cache", cache)
            if not (result.ok and result.keep(PROGRAM, binary)):
                is_lacking = re.search(advice.LACKS_A_DEPENDENCY, result.output) is not None
                self._note_gap(f"The package {folder}", result.complaint, lacks_a_dependency=is_lacking)

    def _binary(self, entry: _Entry) -> Path:
        """Generated drivers of one package share a binary, which depends on the functions that are excluded."""
        driver = _DRIVER.read_bytes() if entry.types else b""
        excluded = repr(self._runner.settings.exclude)
        return self._runner.stage.folder / "fuzzing" / digest(entry.folder, driver, excluded)

    def _import_path(self, folder: str) -> str:
        module = re.search(r'(?m)^module\s+"?([\w./~-]+)', "\n".join(self._runner.places.lines("go.mod")))
        return os.path.normpath(f"{module[1] if module else ''}/{folder}")


def _entries_in(path: str, folder: str, text: str) -> Iterator[_Entry]:
    if path.endswith("_test.go"):
        yield from (_Entry(folder, name) for name in re.findall(r"(?m)^func (Fuzz\w*)\(\w+ \*testing\.F\)", text))
    elif not (re.search(_NOT_IMPORTABLE, path) or re.search(r"(?m)^package main\b", text)):
        for name, parameters in re.findall(r"(?m)^func (?!Must)([A-Z]\w*)\(([^()]+)\)", text):
            if set(types := _types(parameters)) <= _TEXTS | {"bool"} and _TEXTS & set(types):
                yield _Entry(folder, name, types)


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
