"""`ousast install`."""

from ousast.cli.options import SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_lines
from ousast.cli.targets import target_to_run
from ousast.errors import CannotRun
from ousast.runners.registry import languages_in
from ousast.runners.testcases.installing import install as fetch
from ousast.runners.testcases.language import language_named
from ousast.settings.target import load_settings


def install(*, target: TargetOption = None, settings: SettingsOption = None, workspace: WorkspaceOption = None) -> int:
    """Fetch the tree's declared dependencies for its runners. No script of the tree or of a package is run."""
    chosen, status = target_to_run(target, workspace, settings), 0
    if not (languages := languages_in(chosen.source)):
        print_lines(["The tree has no Python, JavaScript, Go, Rust or Java."])
    for language in languages:
        try:
            said = fetch(language_named(language, chosen, load_settings(chosen)))
        except CannotRun as error:
            said, status = str(error).splitlines(), error.exit_status
        print_lines(f"{language}: {line}" for line in said)
    return status
