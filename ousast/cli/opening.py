"""Opens a target's build for the commands that run something on it."""

from contextlib import AbstractContextManager

from ousast.cli.output import warn
from ousast.findings.probes import ProbeService, open_probes
from ousast.sandbox.local import Sandbox
from ousast.workspace import Target


def probes_for(
    target: Target, sandbox: str, *, language: str | None = None, may_be_bare: bool = False
) -> AbstractContextManager[ProbeService]:
    jobs = Sandbox(target.folder / "jobs", isolated=sandbox != "none")
    return open_probes(target, jobs, warn, language=language, may_be_bare=may_be_bare)
