"""Opens a target's build for the commands that run something on it."""

from contextlib import AbstractContextManager

from ousast.cli.output import warn
from ousast.findings.probes import ProbeService, open_probes
from ousast.sandbox.local import Sandbox
from ousast.workspace import Target


def probes_for(
    target: Target, sandbox: str, *, runner: str | None = None, needs_harness: bool = True
) -> AbstractContextManager[ProbeService]:
    jobs = Sandbox(target.folder / "jobs", isolated=sandbox != "none")
    return open_probes(target, jobs, warn, runner=runner, needs_harness=needs_harness)
