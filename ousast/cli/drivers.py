"""`ousast state add-driver`."""

from pathlib import Path
from typing import Annotated

from ousast.cards.driver_admission import LARGEST_DRIVER, admission_for
from ousast.cli.opening import probes_for
from ousast.cli.options import SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_lines
from ousast.cli.targets import target_to_run
from ousast.intake import opened
from ousast.runners.runner import NATIVE


def add_driver(
    file: Annotated[Path, "A libFuzzer driver in C or C++, with public headers only."],
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
) -> int:
    """Add a driver, under the checks that an agent's must pass. Later audits fuzz it."""
    with opened(file) as stream:
        source = stream.read(LARGEST_DRIVER + 1)
    chosen = target_to_run(target, workspace, settings)
    with probes_for(chosen, sandbox, runner=NATIVE, needs_harness=False) as probes:
        admission = admission_for(probes)
        assert admission
        _, said = admission.add(source)
    print_lines([said, "Audits fuzz it from now on, and `probe --harness` runs it."])
    return 0
