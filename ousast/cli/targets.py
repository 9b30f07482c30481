"""Finds the target that a command's options name, with its settings and its sandbox."""

from pathlib import Path

from ousast.board import open_board
from ousast.cli.output import warn
from ousast.errors import UsageError
from ousast.runners.registry import chosen_runner
from ousast.sandbox.local import Sandbox
from ousast.settings import named
from ousast.settings.target import load_settings
from ousast.workspace import Target, find_target


def with_settings(target: Target, settings: Path | None) -> Target:
    if settings is None:
        return target
    target = target._replace(settings=named.read(settings, target))
    chosen_runner(target, load_settings(target))  # A mistake in the file stops the command before it has done anything.
    return target


def target_to_show(target: str | None, workspace: Path | None, settings: Path | None) -> Target:
    """Find the target of a command that shows results. Without `--settings`, the latest audit's settings apply."""
    chosen = with_settings(find_target(target, workspace), settings)
    return chosen._replace(settings=chosen.settings or named.of_latest_audit(chosen))


def target_to_run(target: str | None, workspace: Path | None, settings: Path | None) -> Target:
    """Find the target of a command that builds or runs code. A settings file applies only if the command names it."""
    chosen = with_settings(find_target(target, workspace), settings)
    if not chosen.settings and (audited := named.of_latest_audit(chosen)):
        warn(f"The latest audit had --settings {audited.path}. This command runs without them.")
    return chosen


def sandbox_for(target: Target, sandbox: str) -> Sandbox:
    """Return the sandbox that `--sandbox` names."""
    return Sandbox(target.folder / "jobs", isolated=sandbox != "none")


def warn_of_unheeded_dismissals(target: Target) -> None:
    """Warn of the dismissals in a settings file that do not count, because the file is invalid or the code changed."""
    from ousast.findings.decisions import all_dismissals, committed_decisions  # This would slow `probe`'s start.

    try:
        all_dismissals(target)
    except UsageError as error:
        warn(f"{error} Until that is mended, no dismissal in a file counts.")
    for decision in committed_decisions(target, open_board(target)).values():
        if decision.lapsed:
            warn(f"The dismissal of {decision.id} in {target.settings_file} has lapsed, since its code has changed.")
