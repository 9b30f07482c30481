"""A driver that cannot survive trivial input is wrong about its API."""

from collections.abc import Sequence

from ousast.probe import reports
from ousast.probe.build.manifest import Build, Harness, Variant
from ousast.probe.replay import Execution, replay
from ousast.sandbox.local import Sandbox

_TRIVIAL = (b"", b"a", b"0\n", b"{}", bytes(64), bytes(range(1, 128)) + b"\0")
_SECONDS = 1.0


def screen(build: Build, harnesses: Sequence[Harness], sandbox: Sandbox) -> dict[Harness, str]:
    """Why each harness that fails should be dropped."""
    failures = {}
    for harness in harnesses:
        binary = build.binary_path(harness, Variant.EXACT)
        executions = [execution for (execution,) in replay(binary, [harness], _TRIVIAL, _SECONDS, sandbox)]
        faults = [fault for execution in executions if (fault := _fault(execution))]
        # A real bug can be this shallow, but misuse shows as a null pointer or an assertion on most inputs.
        misuse = [fault for fault in faults if fault in ("null dereference", "ABRT")]
        if not harness.caveat and (len(faults) == len(executions) or len(misuse) > len(executions) / 2):
            failures[harness] = f"it does not survive trivial input ({faults[-1]})"
        elif not any(any(execution.hits) for execution in executions):
            failures[harness] = "it reaches none of the target's code"
    return failures


def _fault(execution: Execution) -> str | None:
    report = reports.read_report(execution.log)
    if report and report.fatal:
        return "null dereference" if report.near_zero else report.kind
    return None if report or execution.clean else execution.ending
