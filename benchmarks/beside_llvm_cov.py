"""Checks an audit's share of lines against llvm-cov's, for the same build and the same inputs."""

import argparse
import json
import subprocess
import tempfile
from itertools import accumulate
from pathlib import Path
from typing import Any

from benchmarks.fetch_targets import fetch
from benchmarks.real_libraries import add_common_arguments, audit, record
from benchmarks.script import exit_with
from ousast.errors import CannotRun
from ousast.runners.corpus import Corpus, members
from ousast.runners.crash import TREE
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.compiler import Compiler
from ousast.runners.native.build.linker import as_compiled
from ousast.runners.native.build.manifest import Build, CompileUnit, Manifest, NativeHarness, Variant
from ousast.runners.native.edges import EdgeCoverage
from ousast.runners.native.execution import sanitizer_environment
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate

# The counters live in the profile's own file, so that forks and crashes lose none.
_COUNTING = ("-fprofile-instr-generate", "-fcoverage-mapping", "-mllvm", "-runtime-counter-relocation")
_BATCH = 500


def counting_build(audited: Build, folder: Path) -> Build:
    """Return the audit's build with llvm's own counters added."""

    def counting(unit: CompileUnit) -> CompileUnit:
        return unit._replace(flags=(*unit.flags, *_COUNTING))

    folder.mkdir()
    for part in ("tree", "drivers", "runtime"):
        (folder / part).symlink_to(audited.folder / part)
    manifest = audited.manifest
    return Build(
        folder,
        manifest._replace(
            library=tuple(map(counting, manifest.library)),
            harnesses=tuple(harness._replace(unit=counting(harness.unit)) for harness in manifest.harnesses),
            link_flags=(*manifest.link_flags, _COUNTING[0], "-Wl,--unresolved-symbols=ignore-in-object-files"),
        ),
    )


def run_corpus(build: Build, harness: NativeHarness, corpus: Corpus, measured: set[str], sandbox: Sandbox) -> None:
    """Run the inputs that the audit measured on this harness. The corpus has more, for which it had no time."""
    paths = [path for path in (*members(corpus.own(harness)), *members(corpus.shared)) if path.name in measured]
    for start in range(0, len(paths), _BATCH):
        inputs = [path.read_bytes() for path in paths[start : start + _BATCH]]
        parts = (
            f"{end - len(data)}:{len(data)}" for end, data in zip(accumulate(map(len, inputs)), inputs, strict=True)
        )
        job = Job(
            ["./harness", "0.25", harness.name, "--", *parts],
            {"harness": binary(build, harness, Variant.EXACT, sandbox)},
            {"inputs": b"".join(inputs)},
            sanitizer_environment("detect_leaks=0:symbolize=0")
            | {"LLVM_PROFILE_FILE": "counts%c.profraw", "OUSAST_SURVEY": "1"},
            limits=Limits(seconds=600),
        )
        with sandbox.run(job) as result:
            result.keep("counts.profraw", build.folder / "profiles" / f"{harness.name}-{start}.profraw")


def llvm_cov_lines(build: Build, sandbox: Sandbox) -> dict[str, tuple[int, int]]:
    """Return the lines and the covered lines of each file. Objects are read, so that unlinked code counts too."""
    compiler = Compiler(build.folder, Variant.EXACT, build.manifest.sanitizers, sandbox)
    units = (*build.manifest.library, *map(as_compiled, build.manifest.harnesses))
    objects = [f"--object={compiler.objects / compiler.object_name(unit)}" for unit in units]
    merged = build.folder / "merged.profdata"
    _llvm("llvm-profdata", "merge", "-o", merged, *(build.folder / "profiles").iterdir())
    export = json.loads(_llvm("llvm-cov", "export", "--summary-only", f"--instr-profile={merged}", *objects))
    files = (
        (file["filename"].partition(f"/{TREE}")[2], file["summary"]["lines"]) for file in export["data"][0]["files"]
    )
    return {path: (lines["count"], lines["covered"]) for path, lines in files}


def _llvm(tool: str, *arguments: object) -> str:
    result = subprocess.run([locate(tool), *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        raise CannotRun(f"{tool} failed:\n{result.stderr}")
    return result.stdout


def compare(workspace: Path, coverage: dict[str, Any]) -> dict[str, object]:
    """llvm-cov knows only the files that compiled, so the two shares are of those."""
    (manifest,) = workspace.glob("output/*/builds/*/manifest.json")
    target = manifest.parents[2]
    sandbox = Sandbox(target / "jobs")
    audited = Build(manifest.parent, Manifest.loads(manifest.read_text()))
    build, journal = counting_build(audited, workspace / "counting"), EdgeCoverage(audited)
    for harness in build.manifest.harnesses:
        run_corpus(build, harness, Corpus(target / "corpus"), journal.measured(harness), sandbox)
    theirs = llvm_cov_lines(build, sandbox)
    shared = [file for file in coverage["files"] if file["file"] in theirs]
    lines, reached = (sum(file[key] for file in shared) for key in ("lines", "lines_reached"))
    their_lines, covered = map(sum, zip(*(theirs[file["file"]] for file in shared), strict=True))
    return {
        "whole_tree": {key: coverage[key] for key in ("lines", "lines_reached")},
        "ousast": {"lines": lines, "lines_reached": reached, "percent": round(100 * reached / lines, 1)},
        "llvm_cov": {"lines": their_lines, "lines_reached": covered, "percent": round(100 * covered / their_lines, 1)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "beside-llvm-cov.json")
    parser.add_argument("--wall", type=int, default=60, help="seconds for each library")
    arguments = parser.parse_args()
    for name in arguments.names or ("giflib", "expat", "tinyxml2", "discount"):
        workspace = Path(tempfile.mkdtemp(prefix=f"audit-{name}-", dir=arguments.folder))
        coverage = audit(fetch(name, arguments.folder), workspace, arguments.wall)["coverage"]
        record(arguments.record, name, {"wall": arguments.wall, **compare(workspace, coverage)})


if __name__ == "__main__":
    exit_with(main)
