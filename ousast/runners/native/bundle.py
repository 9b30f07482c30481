"""A folder that reproduces a crash without ousast."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ousast.runners import secret_values
from ousast.runners.native.build.capture import RESET_TIMES
from ousast.runners.native.build.compiler import LENIENT, language_driver, sanitizer_flags
from ousast.runners.native.build.linker import LINKER_OPTIONS, SYSTEM_LIBRARIES
from ousast.runners.native.build.manifest import DRIVERS, Build, CompileUnit, Origin, Variant
from ousast.runners.native.execution import SANITIZER_OPTIONS, sanitizer_environment
from ousast.runners.native.runner import Trial
from ousast.runners.rate import tries_for
from ousast.runners.secret_values import SecretValues
from ousast.sandbox import bubblewrap
from ousast.sandbox.job import Limits
from ousast.storage import write_atomically
from ousast.weaknesses import RejectReason

_RUNTIME = Path(__file__).parent / "runtime"
PATIENCE_SECONDS = 60
# What is shown of a log must not drive the terminal: C0 and C1 controls go, and the marks that reorder text.
SHOW = (
    r"""show() { cat "$@" | tr -d '\000-\010\013-\037\177' | LC_ALL=C sed -E """
    r"""'s/\xc2[\x80-\x9f]|\xd8\x9c|\xe2\x80[\x8b-\x8f\xa8-\xae]|\xe2\x81[\xa0-\xaf]/?/g' >&2; }"""
)


def write_bundle(folder: Path, build: Build, trial: Trial, timeout: float) -> None:
    manifest = build.manifest
    flags = (flag for unit in (*manifest.library, trial.harness.unit) for flag in unit.flags)
    commands = " ".join([manifest.prepare, *trial.harness.arguments])
    secrets = secret_values.among([*secret_values.defined_in(flags), *secret_values.assigned_in(commands)], build.tree)
    files: dict[str, str | bytes] = {"runtime/signals.c": (_RUNTIME / "signals.c").read_text()}
    if trial.harness.origin is not Origin.PROGRAM:
        files["runtime/standalone.c"] = (_RUNTIME / "standalone.c").read_text()
    if (driver := trial.harness.unit.file).startswith(DRIVERS):
        files[driver] = (build.folder / driver).read_bytes()
        files["runtime/driver.h"] = (_RUNTIME / "driver.h").read_text()
    secrets.write(folder)
    write_files(folder, trial, _script(build, trial, timeout, secrets), files)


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


def _script(build: Build, trial: Trial, timeout: float, secrets: SecretValues) -> Iterator[str]:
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
        yield f"(cd tree && sh -c {secrets.quote(manifest.prepare)}) >build.log 2>&1"
    yield "mkdir objects"
    yield "{"
    for number, unit in enumerate(manifest.library):
        yield f"    {_compile(unit, f'objects/{number:05}.o', secrets)}"
    yield "    ar qcs library.a " + ("objects/*.o" if manifest.library else "")
    yield f"    {_compile(CompileUnit('runtime/signals.c'), 'signals.o', secrets)}"
    objects = ["harness.o", "signals.o"]
    if harness.origin is not Origin.PROGRAM:
        objects.append("main.o")
        yield f"    {_compile(CompileUnit('runtime/standalone.c'), 'main.o', secrets)}"
    linker = language_driver(any(unit.is_cpp for unit in (*manifest.library, harness.unit)))
    link = [*objects, "library.a", LINKER_OPTIONS, *manifest.link_flags, *SYSTEM_LIBRARIES, "-o", "harness"]
    yield f"    {_compile(harness.unit, 'harness.o', secrets)} &&"
    yield f"        {linker} $flags -no-pie {secrets.join(link)}"
    yield "} >>build.log 2>&1 || fail"
    yield f"options={SANITIZER_OPTIONS}:hard_rss_limit_mb={Limits().memory_mb}:log_path=sanitizer-said"
    yield "export " + " ".join(f"{name}={value}" for name, value in sanitizer_environment("$options").items())
    arguments = harness.arguments[1:] if harness.origin is Origin.PROGRAM else ("input",)
    seconds = timeout if trial.crash and trial.crash.reason is RejectReason.HANG else timeout + PATIENCE_SECONDS
    yield f"for try in $(seq {tries_for(trial.rate)}); do"
    yield f"    timeout {seconds} {secrets.join(['./harness', *arguments])} <input >/dev/null 2>&1"
    yield '    [ $? = 124 ] && echo "It hangs." >&2 && exit 1'
    yield "    grep -qs Sanitizer sanitizer-said.* && show sanitizer-said.* && exit 1"
    yield "done"
    yield 'echo "No crash."'


def _compile(unit: CompileUnit, output: str, secrets: SecretValues) -> str:
    return f"{language_driver(unit.is_cpp)} $flags {secrets.join([*unit.flags, '-c', unit.file, '-o', output])}"
