"""`ousast doctor`, which tries what an audit depends on.

Each `_try_...` function returns what it found, or raises an error that gives the remedy.
"""

import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ousast.agents.backends import selection
from ousast.cli.options import ConfigOption, JsonOption, SandboxOption
from ousast.cli.output import print_json
from ousast.errors import CannotRun, OusastError
from ousast.models.config import load_config
from ousast.sandbox.job import Job
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import ESSENTIAL, locate, missing_packages, remedy

_FAULTY_DRIVER = b"""\
#include <cstddef>
extern "C" int LLVMFuzzerTestOneInput(const unsigned char *data, std::size_t size) {
    return size ? data[size] : 0;
}
"""
_BUILD_AND_FUZZ = '"$0" -g -fsanitize=address,fuzzer driver.cpp -o driver && touch built && ./driver -runs=1000'


class Diagnostic(NamedTuple):
    name: str
    ok: bool
    detail: str
    """What was found, or what is wrong and how to mend it."""


def doctor(*, config: ConfigOption = None, sandbox: SandboxOption = "bubblewrap", json: JsonOption = False) -> int:
    """Check the toolchain, the sandbox and the config.

    It says how to mend what fails. It installs nothing and calls no model. The exit status is 3 if a check fails.
    """
    with tempfile.TemporaryDirectory(prefix="ousast-doctor-") as scratch:
        jobs = Sandbox(Path(scratch), isolated=sandbox != "none")
        isolation = _check("sandbox", lambda: _try_sandbox(jobs))
        toolchain = _check("toolchain", lambda: _try_toolchain(jobs if isolation.ok else None))
    checks = [toolchain, isolation, _check("config", lambda: _try_config(config))]
    healthy = all(check.ok for check in checks)
    if json:
        print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    else:
        for check in checks:
            heading = f"{'ok' if check.ok else 'FAILED':8}{check.name:11}"
            print(heading + textwrap.indent(check.detail, " " * len(heading)).lstrip())
    return 0 if healthy else CannotRun.exit_status


def _check(name: str, attempt: Callable[[], str]) -> Diagnostic:
    try:
        return Diagnostic(name, True, attempt())
    except OusastError as error:
        return Diagnostic(name, False, str(error))


def _try_config(path: Path | None) -> str:
    config = load_config(path)
    through_clis = [config.resolve_for_cli(cli, name) for cli, name in config.backends.items()]
    names = [*(name for name in config.models if name not in config.backends.values()), *config.tiers.values()]
    models = [*map(config.resolve, names), *through_clis]
    for model in models:
        model.read_key()
    clis = f" Agent CLIs on PATH: {', '.join(found)}." if (found := selection.on_path(selection.search_path())) else ""
    if not models:
        return f"No models are described in {config.path}. An audit needs none.{clis}"
    return f"{config.path} is valid. Ready to call: {', '.join(dict.fromkeys(model.name for model in models))}.{clis}"


def _try_sandbox(sandbox: Sandbox) -> str:
    _require("prlimit", *(["bwrap"] if sandbox.isolated else []))
    sandbox.check()
    if sandbox.isolated:
        return "bubblewrap isolates jobs."
    return "None, as asked: jobs run under limits, but can reach your files and the network."


def _try_toolchain(sandbox: Sandbox | None) -> str:
    """Build a driver with a known bug, and see that the fuzzer finds it and the report names its line."""
    _require(*(program for program in ESSENTIAL if program not in ("bwrap", "prlimit")))
    if sandbox is None:
        raise CannotRun("Its programs are there, but cannot be tried until the sandbox works.")
    compiler = locate("clang++")
    job = Job(
        ["sh", "-c", _BUILD_AND_FUZZ, compiler],
        files={"driver.cpp": _FAULTY_DRIVER},
        programs=[compiler, locate("llvm-symbolizer")],
    )
    with sandbox.run(job) as result:
        if result.read("built") is None:
            raise CannotRun(
                f"{compiler} cannot build with AddressSanitizer and libFuzzer:\n{result.complaint}\n"
                "Install its compiler-rt and a C++ library, or put a complete clang first on the PATH."
            )
    if "heap-buffer-overflow" not in result.output:
        raise CannotRun(
            f"AddressSanitizer did not report a planted bug:\n{result.complaint}\n"
            "Lift any limit on address space (ulimit -v). With a clang older than 18, also run:\n"
            "  sudo sysctl vm.mmap_rnd_bits=28"
        )
    if "driver.cpp:3" not in result.output:
        raise CannotRun("Reports name no source lines. Install the llvm-symbolizer that matches your clang.")
    return f"{compiler} built a fuzzer, which found a planted bug and named its line."


def _require(*programs: str) -> None:
    if packages := missing_packages(*programs):
        raise CannotRun(f"Some system packages are missing. {remedy(packages)}")
