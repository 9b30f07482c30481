"""How Go builds a tree, runs a testcase and reports a failure."""

import os
import re
import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ousast.runners.crash import Frame
from ousast.runners.registry import is_left_out
from ousast.runners.testcases.installing import FETCHED, call, manifest_text
from ousast.runners.testcases.language import PROGRAM, Language, Scripts, TestcaseLaunch, Toolchain
from ousast.runners.testcases.tracebacks import RACE, FailureRules, Traceback
from ousast.source import access, tree
from ousast.weaknesses import Fault, RejectReason

# Go must be able to write to its cache, so it gets one that is made of links to what the build left.
_WRITABLE_CACHE = '[ -d cache ] || { cp -Rs "$HOME/built/cache" cache && rm -f cache/trim.txt; }'
_SETUP = """\
export GOCACHE="$HOME/cache" GOMODCACHE="${DEPENDENCIES:-$HOME/modules}" GOPROXY=off GOTOOLCHAIN=local
export GOFLAGS=-buildvcs=false CGO_ENABLED=1 CC=gcc GORACE="halt_on_error=1 atexit_sleep_ms=0" GOTMPDIR="$HOME"
unset TMPDIR"""
# One module that does not build must not keep the others from being tested. The fuzzer reports it.
_BUILD = """\
[ ! -d earlier/cache ] || cp -R earlier/cache cache
for module in {modules}; do
    (cd "tree/$module" && {{ [ -f go.mod ] || go mod init target; }} &&
        go build -race ./... bytes fmt os strings sync time) && has_built=yes
done
[ "$has_built" ] && mv cache built/cache"""
_COMPILE = f'go build -race -ldflags=-w -o "$HOME/{PROGRAM}" "$HOME/testcase.go"'

_RULES = FailureRules(
    faults={
        r"^runtime error: (index out of range|slice bounds out of range|cannot convert slice)": Fault.INDEX,
        r"nil pointer dereference|^assignment to entry in nil map": Fault.NULL,
        r"^runtime error: integer divide by zero": Fault.DIVISION,
        r"^runtime error: (makeslice|growslice|negative shift)|negative Repeat count": Fault.SIZE,
        r"^interface conversion": Fault.CAST,
        r"^(DATA RACE|concurrent map)": Fault.RACE,
    },
    limits={
        r"^stack overflow": RejectReason.RECURSION,
        r"out of memory": RejectReason.MEMORY,
        r"all goroutines are asleep": RejectReason.HANG,
    },
    # `_ = b[3]` has no other purpose than to insist on a length.
    deliberate=r"\b[pP]anic(f|ln)?\(|\b[mM]ust\w*\(|^_ = \w+\[\d+\]",
    documented=r"(?i)\bpanic",
    null=r"[(,:]\s*nil\b|\bvar \w+ \*?\w+\.[A-Z]\w*\s*\n|\w\.[A-Z]\w*\{\}|\bnew\(\w+\.",
    rigging=r'go:linkname|"unsafe"|\.(FuncForPC|Callers?)\(',
    runtime_paths=r"^/.*/src/.*\.(go|s)$",
    dependency_paths=r"@v\d",
    test_paths=r"_test\.go$",
    missing_at_build=r"GOPROXY=off|missing go\.sum|no required module",
)

_FUZZ_TESTCASE = rb"// go test \./(.+) -run (Fuzz\w*)\n"
_NOT_IMPORTABLE = r"(^|/)(internal|vendor|testdata|[._][^/]*)/"


class Go(Language):
    name = "go"
    rules = _RULES
    programs = ("go", "gcc")
    testcase_description = (
        "a Go program (package main) that imports the tree's packages. It runs under the race detector"
    )
    takes_text = r"\[\]byte|\bstring\b|\bio\.Reader\b"

    @cached_property
    def modules(self) -> list[str]:
        """The folders of the tree's Go modules.

        If the root has a `go.mod`, it is the only one. Otherwise they are the subfolders that have one, apart from
        tests and vendored or excluded code.
        """
        if (self.target.source / "go.mod").exists():
            return ["."]
        paths = (path for path, _ in tree.walk(self.target.source, skips=is_left_out) if path.endswith("/go.mod"))
        own = (
            path for path in paths if self.is_importable(path) and not (tree.is_test(path) or tree.is_vendored(path))
        )
        return sorted(os.path.dirname(path) for path in own if not self.settings.excludes(path))

    @property
    def is_buildable(self) -> bool:
        return bool(self.modules)

    def own_scripts(self) -> Scripts:
        return Scripts(
            testcase="testcase.go",
            setup=_SETUP,
            build=_BUILD.format(modules=shlex.join(self.modules or ["."])),
            compile=_compile_script(".", _COMPILE),
            run=f"./{PROGRAM}",
        )

    def find_toolchain(self) -> Toolchain:
        programs = super().find_toolchain().programs
        home = Path(programs[0]).parents[1]
        return Toolchain(programs, (str(home),) if (home / "pkg/tool").exists() else ())

    def launch(self, data: bytes, watch: str | None = None) -> TestcaseLaunch:
        if not (fuzzed := re.match(_FUZZ_TESTCASE, data)):
            return super().launch(data)._replace(compile=_compile_script(self._module_imported_by(data), _COMPILE))
        name, folder, function = self.scripts.testcase, os.fsdecode(fuzzed[1].replace(b"\0", b"")), fuzzed[2].decode()
        files = {name: data, f"testdata/fuzz/{function}/input": data[fuzzed.end() :]}
        module = self.module_of(folder)
        package = shlex.quote(f"./{os.path.relpath(folder, module)}")
        build = _compile_script(module, f'go test -c -race -vet=off -o "$HOME/{PROGRAM}" {package}')
        return TestcaseLaunch(name, files, build, f"exec ./{PROGRAM} -test.run='^{function}$/^input$'")

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        if f"WARNING: {RACE}" in text:
            parts = text.partition(f"WARNING: {RACE}")[2].partition("==================")[0].split("\n\n")
            accesses = (_frames(part) for part in parts if " by " in part.strip().partition("\n")[0])
            spawners = [frame for part in parts if "created at:" in part for frame in _frames(part)[:1]]
            return Traceback(_RULES, RACE, next(accesses, []), True, next(accesses, []), spawners)
        head = re.search(r"(?m)^\s*(?:testing\.go:\d+: )?(?:panic|fatal error): (.*)", text)
        goroutine = head and re.search(r"(?m)^\s*goroutine \d+ .*:\n((?:.*\S.*\n)*)", text[head.end() :])
        if not (head and goroutine):
            return None
        # A deferred function that panics again stands above the first panic, and is not its cause.
        calls = re.split(r"(?m)^\s*panic\(.*\n", goroutine[1].partition("created by ")[0])[-1]
        return Traceback(_RULES, head[1].partition(" [recovered")[0], _frames(calls), is_panic=True)

    def is_importable(self, file: str) -> bool:
        return not re.search(_NOT_IMPORTABLE, file)

    def import_hint(self, tree: Path, file: str) -> str:
        folder = self.module_of(os.path.dirname(file))
        return f"{os.path.normpath(f'{folder}/go.mod')} says: module {module_path(tree, folder)}"

    def module_of(self, folder: str) -> str:
        """Return the folder of the innermost module that holds this folder."""
        return max((module for module in self.modules if Path(folder).is_relative_to(module)), key=len, default=".")

    def test_command(self, source: Path) -> str | None:
        if not any(path.endswith("_test.go") for path, _ in tree.walk(source)):
            return None
        return " && ".join(f"(cd ./{shlex.quote(one)} && go test -v ./...)" for one in self.modules or ["."])

    def install(self, draft: Path) -> Sequence[str]:
        for path, _ in tree.walk(self.target.source):
            if os.path.basename(path) in ("go.mod", "go.sum"):
                (draft / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / "tree" / path).write_bytes(access.load_for_parsing(self.target.source, path))
        env = {"GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local", "GOWORK": "off", "GOVCS": "*:off"}
        for module in self.modules:
            go = self.find_toolchain().programs[0]
            call([go, "mod", "download"], draft / "tree" / module, GOMODCACHE=str(draft / FETCHED), **env)
        return []

    def _module_imported_by(self, testcase: bytes) -> str:
        paths = {folder: module_path(self.target.source, folder) for folder in self.modules}
        imported = [folder for folder, path in paths.items() if re.search(f'"{re.escape(path)}[/"]'.encode(), testcase)]
        return max(imported or paths, key=lambda folder: len(paths[folder]), default=".")


def _compile_script(module: str, command: str) -> str:
    return f"{_WRITABLE_CACHE}\ncd tree/{shlex.quote(module)} && {command}"


def module_path(root: Path, folder: str) -> str:
    """Return the name under which the module in this folder is imported."""
    found = re.search(r'(?m)^module\s+"?([\w./~-]+)', manifest_text(root, os.path.normpath(f"{folder}/go.mod")))
    return found[1] if found else ""


def fuzz_testcase(folder: str, function: str, corpus_file: bytes) -> bytes:
    """Return a testcase that runs one of the tree's own `Fuzz...` tests on a saved input.

    No Go program can import such a test. So the testcase is a comment that names the test, and then the input.
    """
    return f"// go test ./{folder} -run {function}\n".encode() + corpus_file


def _frames(text: str) -> list[Frame]:
    places = re.findall(r"(?m)^[ \t]*(\S+)\([^()\n]*\)\n[ \t]+(\S.*?\.(?:go|s)):(\d{1,9})", text)
    return [
        Frame(re.sub(r"[(*)]", "", name.replace("[...]", "").rpartition("/")[2].partition(".")[2]), path, int(line), 0)
        for name, path, line in places
    ]
