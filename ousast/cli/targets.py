"""The target that a command's options name, with the settings that apply to it."""

from pathlib import Path

from ousast.board.schema import open_board
from ousast.cli.output import warn
from ousast.errors import UsageError
from ousast.probe import named_settings
from ousast.probe.recipe import load_recipe
from ousast.workspace import Target, find_target


def with_settings(target: Target, settings: Path | None) -> Target:
    if settings is None:
        return target
    target = target._replace(settings=named_settings.read(settings, target))
    load_recipe(target)  # A mistake in the file stops the command before it has done anything.
    return target


def target_to_show(target: str | None, workspace: Path | None, settings: Path | None) -> Target:
    """For a command that shows results. Without `--settings`, it goes by what the latest audit read."""
    chosen = with_settings(find_target(target, workspace), settings)
    return chosen._replace(settings=chosen.settings or named_settings.of_latest_audit(chosen))


def target_to_run(target: str | None, workspace: Path | None, settings: Path | None) -> Target:
    """For a command that builds or runs the target. It uses a settings file only if it names one itself."""
    chosen = with_settings(find_target(target, workspace), settings)
    if not chosen.settings and (audited := named_settings.of_latest_audit(chosen)):
        warn(f"The latest audit had --settings {audited.path}. This command runs without them.")
    return chosen


def warn_of_unheeded_dismissals(target: Target) -> None:
    from ousast.board.committed import all_dismissals, committed_decisions  # `probe` has no time for its imports.

    try:
        all_dismissals(target)
    except UsageError as error:
        warn(f"{error} Until that is mended, no dismissal in a file counts.")
    for decision in committed_decisions(target, open_board(target)).values():
        if decision.lapsed:
            warn(f"The dismissal of {decision.id} in {target.settings_file} has lapsed, since its code has changed.")
