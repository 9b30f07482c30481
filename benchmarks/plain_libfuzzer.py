"""The yardstick: one written driver under plain libFuzzer, restarted after each crash, in the sandbox."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.runners.native.build.compiler import LENIENT, Compiler, language_driver
from ousast.runners.native.build.linker import LINKER_OPTIONS, SYSTEM_LIBRARIES
from ousast.runners.native.build.manifest import Variant
from ousast.runners.native.runner import NativeRunner
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.parallel import in_parallel

DRIVERS = Path(__file__).with_name("baselines")
NAME = "baseline"

_FLAGS = ("-O2", "-fsanitize=address,fuzzer", *LENIENT)
_LOOP = """
mkdir -p corpus crashes; end=$(($(date +%s) + $1)); seed=$2
while left=$((end - $(date +%s))); [ $left -gt 0 ]; do
    seed=$((seed + 1))
    ./fuzzer corpus $3 -seed=$seed -max_total_time=$left -timeout=3 -artifact_prefix=crashes/ -print_final_stats=1 \
        -close_fd_mask=3 2>&1 | grep -a number_of_executed_units >>executions
done
"""


class Haul(NamedTuple):
    corpus: list[bytes]
    crashes: list[bytes]
    executions: int
    seconds: float


def with_driver(source: Path, copy: Path) -> Path:
    """A copy of the library that brings the written driver as its own."""
    (driver,) = DRIVERS.glob(f"{source.name}.*")
    shutil.copytree(source, copy, symlinks=True)
    (copy / "fuzz").mkdir(exist_ok=True)
    shutil.copy(driver, copy / "fuzz" / f"{NAME}{driver.suffix}")
    return copy


def build(runner: NativeRunner, destination: Path) -> Path:
    """From the same units as the audit's build, with none of its runtime."""
    manifest, (driver,) = runner.build.manifest, runner.choose(NAME)
    compiler = Compiler(runner.build.folder, Variant.EXACT, manifest.sanitizers, runner.sandbox)

    def run(*command: str, files: dict[str, bytes] | None = None) -> bytes:
        with runner.sandbox.run(compiler.job([*command, "-o", "made"], files)) as result:
            if not result.ok:
                raise CannotRun(f"The baseline did not build:\n{result.complaint}")
            return result.read("made") or b""

    units = [driver.unit, *manifest.library]
    objects = in_parallel(lambda unit: run(language_driver(unit.is_cpp), *_FLAGS, *unit.flags, "-c", unit.file), units)
    files = {f"{number}.o": content for number, content in enumerate(objects)}
    first, *rest = files
    archive = 'llvm-ar qcs library.a {} && clang++ "$@"'.format(" ".join(rest))
    link = [*_FLAGS, "-no-pie", first, "library.a", LINKER_OPTIONS, *manifest.link_flags, *SYSTEM_LIBRARIES]
    destination.write_bytes(run("sh", "-c", archive, "sh", *link, files=files))
    destination.chmod(0o755)
    return destination


def fuzz(
    runner: NativeRunner, binary: Path, seconds: int, seed: int, core: int, start: Mapping[str, bytes] = {}
) -> Haul:
    """`start` may hold a `dictionary`, and seeds under `corpus/`."""
    job = Job(
        [
            "taskset",
            "-c",
            str(core),
            "sh",
            "-c",
            _LOOP,
            "sh",
            str(seconds),
            str(seed * 1_000_000),
            *["-dict=dictionary"] * bool(start),
        ],
        {"fuzzer": binary},
        start,
        env={"ASAN_OPTIONS": "detect_leaks=0:symbolize=0"},
        limits=Limits(seconds=seconds + 30, memory_mb=4096),
    )
    with runner.sandbox.run(job) as result:
        corpus, crashes = (
            [result.read(f"{folder}/{name}") or b"" for name in result.names(folder)]
            for folder in ("corpus", "crashes")
        )
        executions = sum(map(int, re.findall(rb"\d+", result.read("executions") or b"")))
        return Haul(corpus, crashes, executions, result.seconds)
