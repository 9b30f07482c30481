"""A folder that reproduces a crash without ousast."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ousast.probe.build.capture import RESET_TIMES
from ousast.probe.build.compiler import LENIENT, language_driver, sanitizer_flags
from ousast.probe.build.linker import LINKER_OPTIONS, SYSTEM_LIBRARIES
from ousast.probe.build.manifest import DRIVERS, Build, Origin, Unit, Variant
from ousast.probe.kinds import Reason
from ousast.probe.prober import Trial
from ousast.probe.replay import SANITIZER_OPTIONS, sanitizer_environment
from ousast.sandbox import bubblewrap
from ousast.sandbox.job import Limits
from ousast.storage import write_atomically

_RUNTIME = Path(__file__).parent / "runtime"
PATIENCE_SECONDS = 60
# What is shown of a log must not drive the terminal.
SHOW = r"""show() { cat "$@" | tr -d '\000-\010\013-\037\177' >&2; }"""


def write_bundle(folder: Path, build: Build, trial: Trial, timeout: float) -> None:
    files: dict[str, str | bytes] = {}
    if trial.harness.origin is not Origin.PROGRAM:
        files["runtime/standalone.c"] = (_RUNTIME / "standalone.c").read_text()
    if (driver := trial.harness.unit.file).startswith(DRIVERS):
        files[driver] = (build.folder / driver).read_bytes()
        files["runtime/driver.h"] = (_RUNTIME / "driver.h").read_text()
    write_files(folder, trial, _script(build, trial, timeout), files)


def write_files(
    folder: Path, trial: Trial, script: Iterable[str], files: Mapping[str, str | bytes], shown: Sequence[str] = ()
) -> None:
    """What every bundle has, and these files. Beyond the system, its sandbox sees the `shown` folders."""
    assert trial.crash
    launcher = (_RUNTIME / "reproduce.sh").read_text()
    launcher = launcher.replace("@ISOLATION@", shlex.join(bubblewrap.ISOLATION))
    common: dict[str, str | bytes] = {
        "input": trial.data,
        "sanitizer.txt": trial.crash.log,
        "reproduce.sh": launcher.replace("@SYSTEM@", shlex.join([*bubblewrap.SYSTEM, *shown])),
        "build-and-run.sh": "".join(f"{line}\n" for line in script if line),
    }
    for name, content in (common | dict(files)).items():
        write_atomically(folder / name, content, executable=name == "reproduce.sh")


def _script(build: Build, trial: Trial, timeout: float) -> Iterator[str]:
    manifest, harness = build.manifest, trial.harness
    unchecked = ["-DNDEBUG"] if trial.variant is Variant.UNCHECKED else []
    yield "# Run by reproduce.sh in a scratch folder, where `tree` is a copy of the source."
    yield SHOW
    yield 'fail() { show build.log; echo "The build failed." >&2; exit 3; }'
    yield 'export HOME="$PWD"'
    yield f"flags={shlex.quote(' '.join([*sanitizer_flags(manifest.sanitizers), *unchecked, '-O0', *LENIENT]))}"
    yield RESET_TIMES
    if manifest.prepare:
        yield "# For generated files only; our own compiler calls follow."
        yield f"(cd tree && sh -c {shlex.quote(manifest.prepare)}) >build.log 2>&1"
    yield "mkdir objects"
    yield "{"
    yield from (f"    {_compile(unit, f'objects/{number:05}.o')}" for number, unit in enumerate(manifest.library))
    yield "    ar qcs library.a " + ("objects/*.o" if manifest.library else "")
    objects = ["harness.o"]
    if harness.origin is not Origin.PROGRAM:
        objects.append("main.o")
        yield f"    {_compile(Unit('runtime/standalone.c'), 'main.o')}"
    linker = language_driver(any(unit.is_cpp for unit in (*manifest.library, harness.unit)))
    link = [*objects, "library.a", LINKER_OPTIONS, *manifest.link_flags, *SYSTEM_LIBRARIES, "-o", "harness"]
    yield f"    {_compile(harness.unit, 'harness.o')} &&"
    yield f"        {linker} $flags -no-pie {shlex.join(link)}"
    yield "} >>build.log 2>&1 || fail"
    yield f"options={SANITIZER_OPTIONS}:hard_rss_limit_mb={Limits().memory_mb}:log_path=sanitizer-said"
    yield "export " + " ".join(f"{name}={value}" for name, value in sanitizer_environment("$options").items())
    arguments = harness.arguments[1:] if harness.origin is Origin.PROGRAM else ("input",)
    seconds = timeout if trial.crash and trial.crash.reason is Reason.HANG else timeout + PATIENCE_SECONDS
    yield f"timeout {seconds} {shlex.join(['./harness', *arguments])} <input >/dev/null 2>&1"
    yield '[ $? = 124 ] && echo "It hangs." >&2 && exit 1'
    yield "grep -qs Sanitizer sanitizer-said.* && show sanitizer-said.* && exit 1"
    yield 'echo "No crash."'


def _compile(unit: Unit, output: str) -> str:
    return f"{language_driver(unit.is_cpp)} $flags {shlex.join([*unit.flags, '-c', unit.file, '-o', output])}"
