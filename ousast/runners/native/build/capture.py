"""Runs the tree's own build system on a copy of the source, to learn the compiler flags of each source file."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.runners.crash import TREE
from ousast.runners.native.build.compiler import BUILD_LIMITS, language_driver
from ousast.runners.native.build.manifest import CompileUnit
from ousast.runners.native.build.systems import System
from ousast.sandbox.job import Job, JobResult
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate, missing_packages, reported_missing
from ousast.source.tree import SOURCES, walk

# When every file has the same time, make does not try to regenerate what the tree ships.
# The products of an earlier build get an older time, so that they are compiled again.
RESET_TIMES = (
    "chmod -R u+w tree && find tree -exec touch -h -d @1000000000 {} + && find tree -type f"
    r" \( -name '*.[oa]' -o -name '*.[ls]o' -o -perm -u+x ! -name '*.*' ! -name configure \)"
    " -exec touch -d @900000000 {} +"
)

_COMPILERS = {"cc": "gcc", "gcc": "gcc", "clang": "clang", "c++": "g++", "g++": "g++", "clang++": "clang++"}
_RECORDER = """\
#!/bin/sh
printf '%s\\0' "$PWD" "$0" "$@" >"$(mktemp "${{0%/*}}/../calls/XXXXXXXX")"
exec {compiler} "$@" -O0 -g0 -Wno-error
"""
_PATH_FLAGS = ("-isystem", "-iquote", "-idirafter", "-include", "-I")
_SEMANTIC_FLAGS = r"-[DU].+|-std=.+|-ansi|-pthread|-m(sse|ssse|avx|bmi|aes|pclmul|popcnt|fma|sha).*"
_SEMANTIC_FLAGS += r"|-f(unsigned-char|signed-char|wrapv|gnu89-inline|ms-extensions|short-enums)"
_OURS_TO_CHOOSE = r"-D(NDEBUG|_FORTIFY_SOURCE)(=.*)?"


class CompilerCall(NamedTuple):
    folder: str
    words: Sequence[str]


class Capture(NamedTuple):
    units: list[CompileUnit]
    libraries: list[str]
    """The name of each library that the build linked with."""
    complaint: str | None
    absent: list[str]
    """The sources that the build names and that are not in the tree."""
    lacking: list[str]
    """The missing programs that made the build fail."""


def capture(system: System, source: Path, original: Path, destination: Path, sandbox: Sandbox) -> Capture:
    """Run a build system on a copy of `source`, keep that copy at `destination`, and return what was compiled.

    `original` is the path of the user's own tree, to which a compile_commands.json in the tree may refer.
    """
    compilers = {name: _compiler(real) for name, real in _COMPILERS.items()} if system.script else {}
    files = {f"bin/{name}": _RECORDER.format(compiler=shlex.quote(path)).encode() for name, path in compilers.items()}
    script = f'mkdir calls && cp -R source/. tree && {RESET_TIMES} && cd tree && exec sh -c "$0"'
    programs = [*map(locate, system.programs), *compilers.values()]
    job = Job(["sh", "-c", script, system.script], {"source": source}, files, programs=programs, limits=BUILD_LIMITS)
    with sandbox.run(job) as result:
        calls = list(_listed(result, system.listing) if system.listing else _recorded(result))
        linking = [" ".join(call.words) for call in calls] + list(_link_lines(result))
        result.keep("tree", destination)
        roots = [f"{result.seen_as}/tree"]
        if not system.script:
            roots = [str(original), *_former_root(calls, destination)]
        units = {unit.file: unit for call in reversed(calls) for unit in _units(call, roots)}
        absent = [file for file in units if not os.path.isfile(destination / file.removeprefix(TREE))]
        libraries = re.findall(r"(?:^|\s)(?:-l|/usr/lib\S*/lib)([\w+-]+)(?:\.so)?(?=\s|$)", " ".join(linking))
        return Capture(
            units=sorted(units[file] for file in units.keys() - absent),
            libraries=sorted(set(libraries)),
            complaint=None if result.ok else result.complaint or f"exit status {result.status}",
            absent=[file.removeprefix(TREE) for file in absent],
            lacking=[] if result.ok else reported_missing(result.output),
        )


def _compiler(name: str) -> str:
    """Return the path of this compiler, or of clang if it is missing.

    GCC is not worth installing just to learn flags.
    """
    return locate(language_driver(name.endswith("++")) if missing_packages(name) else name)


def _recorded(result: JobResult) -> Iterator[CompilerCall]:
    records = (os.fsdecode(result.read(f"calls/{name}") or b"") for name in result.names("calls"))
    for record in sorted(records):
        folder, *words = record.removesuffix("\0").split("\0")
        yield CompilerCall(folder, words)


def _listed(result: JobResult, listing: str) -> Iterator[CompilerCall]:
    try:
        for entry in json.loads(result.read(TREE + listing) or "[]"):
            words = entry.get("arguments") or shlex.split(entry["command"])
            yield CompilerCall(str(entry["directory"]), [str(word) for word in words])
    except (ValueError, LookupError, TypeError, AttributeError):
        return  # A broken database names no units, and the next way to build is tried.


def _link_lines(result: JobResult) -> Iterator[str]:
    """Yield the text of the files in which CMake and meson list link commands. Configuring alone writes these files."""
    for path, _ in walk(result.folder):
        if path.endswith(("/link.txt", "/build.ninja")):
            yield os.fsdecode(result.read(path) or b"")


def _former_root(calls: Sequence[CompilerCall], tree: Path) -> Iterator[str]:
    """Yield the path that the tree's root had when its own compile_commands.json was written, perhaps elsewhere."""
    for call in calls:
        for word in call.words:
            if word.endswith(SOURCES):
                parts = Path(os.path.normpath(os.path.join(call.folder, word))).parts
                for cut in range(1, len(parts)):
                    if os.path.isfile(tree.joinpath(*parts[cut:])):
                        yield os.path.join(*parts[:cut])
                        return


def joined(words: Iterable[str], relocate: Callable[[str], str]) -> Iterator[str]:
    """Yield a command's words, joining pairs such as `-I dir` into one.

    Paths in flags are passed through `relocate`.
    """
    rest = iter(words)
    for word in rest:
        if word in (*_PATH_FLAGS, "-L", "-D", "-U", "-l"):
            word += next(rest, "")
        flag = next((flag for flag in (*_PATH_FLAGS, "-L") if word.startswith(flag)), None)
        yield flag + relocate(word.removeprefix(flag)) if flag else word


def _units(call: CompilerCall, roots: Sequence[str]) -> Iterator[CompileUnit]:
    def relocate(path: str) -> str:
        absolute = Path(os.path.normpath(os.path.join(roots[0], call.folder, path)))
        root = next((root for root in roots if absolute.is_relative_to(root)), None)
        return os.path.normpath(TREE / absolute.relative_to(root)) if root else str(absolute)

    if not call.words or {"-E", "-M", "-MM"} & set(call.words):
        return
    flags: list[str] = ["-xc++"] if call.words[0].endswith("++") else []
    sources = []
    for word in joined(call.words[1:], relocate):
        if word.startswith(_PATH_FLAGS) or (
            re.fullmatch(_SEMANTIC_FLAGS, word, re.DOTALL) and not re.fullmatch(_OURS_TO_CHOOSE, word)
        ):
            flags.append(word)
        elif word.endswith(SOURCES) and not word.startswith("-"):
            sources.append(relocate(word))
    for source in sources:
        # The build tool's own folders hold only its tests of the compiler.
        if source.startswith(TREE) and not re.search(r"/(CMakeFiles|meson-private)/", source):
            yield CompileUnit(source, tuple(flags))
