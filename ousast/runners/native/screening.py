"""Runs each new harness on trivial inputs, such as an empty one. A driver that crashes on them misuses the API."""

from collections.abc import Sequence

from ousast.errors import CannotRun
from ousast.runners import sanitizer_reports
from ousast.runners.harness import Origin
from ousast.runners.native.build.manifest import Build, NativeHarness, Variant
from ousast.runners.native.execution import Execution, execute
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel

TRIVIAL = (b"", b"a", b"0\n", b"{}", bytes(64), bytes(range(1, 128)) + b"\0")
_SECONDS = 1.0


def screen(build: Build, harnesses: Sequence[NativeHarness], sandbox: Sandbox) -> dict[NativeHarness, str]:
    """Return the harnesses that should be dropped, each with the reason."""
    flaws = in_parallel(lambda harness: _flaw(build, harness, sandbox), harnesses)
    return {harness: flaw for harness, flaw in zip(harnesses, flaws, strict=True) if flaw}


def _flaw(build: Build, harness: NativeHarness, sandbox: Sandbox) -> str | None:
    binary = build.binary_path(harness, Variant.EXACT)
    try:
        executions = [execution for (execution,) in execute(binary, [harness], TRIVIAL, _SECONDS, sandbox)]
    except CannotRun as error:
        return f"it does not start ({str(error).splitlines()[-1]})"
    if harness.origin is Origin.TREE:
        return None
    faults = [fault for execution in executions if (fault := _fault(execution))]
    # A real bug can be this shallow. Misuse shows as a null pointer or an assertion, or needs objects to misuse.
    telling = [fault for fault in faults if fault in ("null dereference", "ABRT") or harness.destructors]
    misused = len(telling) > len(executions) / 2
    never_survives = len(faults) == len(executions) and harness.origin is not Origin.PROGRAM
    if not harness.caveat and (misused or never_survives):
        return f"it does not survive trivial input ({faults[-1]})"
    reaches = any(any(execution.hits) for execution in executions)
    return None if reaches or harness.origin is Origin.PROGRAM else "it reaches none of the target's code"


def _fault(execution: Execution) -> str | None:
    report = sanitizer_reports.read_report(execution.log)
    if report and report.fatal:
        return "null dereference" if report.near_zero else report.kind
    return None if report or execution.clean else execution.ending
