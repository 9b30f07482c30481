"""Writes the shell script in a C or C++ finding's folder that builds the harness and runs the crashing input."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from ousast.runners import secret_values
from ousast.runners.crash import DRIVERS
from ousast.runners.harness import Origin
from ousast.runners.native.build.capture import RESET_TIMES
from ousast.runners.native.build.compiler import LENIENT, language_driver, sanitizer_flags
from ousast.runners.native.build.linker import LINKER_OPTIONS, SYSTEM_LIBRARIES
from ousast.runners.native.build.manifest import Build, CompileUnit, native
from ousast.runners.native.execution import SANITIZER_OPTIONS, sanitizer_environment
from ousast.runners.rate import tries_for
from ousast.runners.runner import PATIENCE_SECONDS, Reproducer, Trial
from ousast.runners.secret_values import SecretValues
from ousast.sandbox.job import Limits
from ousast.weaknesses import RejectReason

_RUNTIME = Path(__file__).parent / "runtime"


def reproducer(build: Build, trial: Trial, timeout: float) -> Reproducer:
    manifest, harness = build.manifest, native(trial.harness)
    flags = (flag for unit in (*manifest.library, harness.unit) for flag in unit.flags)
    commands = " ".join([manifest.prepare, *harness.arguments])
    secrets = secret_values.among([*secret_values.defined_in(flags), *secret_values.assigned_in(commands)], build.tree)
    files: dict[str, str | bytes] = {"runtime/signals.c": (_RUNTIME / "signals.c").read_text()}
    if harness.origin is not Origin.PROGRAM:
        files["runtime/standalone.c"] = (_RUNTIME / "standalone.c").read_text()
    if (driver := harness.unit.file).startswith(DRIVERS):
        files[driver] = (build.folder / driver).read_bytes()
        files["runtime/driver.h"] = (_RUNTIME / "driver.h").read_text()
    return Reproducer(list(_script(build, trial, timeout, secrets)), files, secrets)


def _script(build: Build, trial: Trial, timeout: float, secrets: SecretValues) -> Iterator[str]:
    manifest, harness = build.manifest, native(trial.harness)
    unchecked = ["-DNDEBUG"] if trial.assertions_off else []
    yield "# Run by reproduce.sh in a scratch folder, where `tree` is a copy of the source."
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
