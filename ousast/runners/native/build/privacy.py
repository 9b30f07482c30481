"""What a C or C++ build may see, and what it leaves for the jobs that a model steers."""

from collections.abc import Callable
from pathlib import Path

from ousast.runners import secret_values
from ousast.runners.native.build.library import Compiled
from ousast.settings.target import TargetSettings, load_settings
from ousast.source import snapshot, tree
from ousast.source.redaction import redact
from ousast.text import harmless
from ousast.workspace import Target


def copy_source(target: Target, settings: TargetSettings, copy: Path, checkpoint: Callable[[], None]) -> None:
    """Copy the source for a build. A command that a model wrote gets no more than a testcase would."""
    snapshot.copy_without_secrets(target.source, copy, checkpoint=checkpoint)
    if settings.build != load_settings(target, learned=False).build:
        snapshot.withdraw_code(copy)
        snapshot.withdraw_data(copy)


def without_secrets(compiled: Compiled, built_tree: Path, settings: TargetSettings) -> Compiled:
    """Withdraw the files that only the tree's own build needed, and take secrets out of its complaints."""
    flags = {*settings.flags, *(flag for unit in compiled.units for flag in unit.flags)}
    snapshot.withdraw_data(built_tree, flags, is_code=lambda path: path.endswith(tree.C_FAMILY))
    if not compiled.complaints:
        return compiled
    values = secret_values.in_flags(flags, built_tree)
    # A compiler prints a file's name as it is, and a line break in it would start a line of the message.
    complaints = {name: why.replace(name, harmless(name)) for name, why in compiled.complaints.items()}
    return compiled._replace(complaints={name: redact(why, values) for name, why in complaints.items()})
