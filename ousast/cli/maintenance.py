"""`ousast install` and `ousast clean`, which add dependencies to a workspace and remove what it can do without."""

from collections.abc import Iterator
from typing import Annotated

from rich.filesize import decimal

from ousast.audit import cleaning
from ousast.cli.options import JsonOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_lines, show
from ousast.cli.targets import target_to_run
from ousast.errors import CannotRun, UsageError
from ousast.runners.registry import languages_in
from ousast.runners.testcases.installing import install as fetch
from ousast.runners.testcases.language import language_named
from ousast.settings.target import load_settings
from ousast.workspace import find_target, find_workspace


def install(*, target: TargetOption = None, settings: SettingsOption = None, workspace: WorkspaceOption = None) -> int:
    """Fetch the dependencies that the tree declares.

    No script of the tree or of a package is run.
    """
    chosen, status = target_to_run(target, workspace, settings), 0
    if not (languages := languages_in(chosen.source)):
        print_lines(["The tree has no Python, JavaScript, Go, Rust or Java."])
    for language in languages:
        try:
            lines = fetch(language_named(language, chosen, load_settings(chosen)))
        except CannotRun as error:
            lines, status = str(error).splitlines(), error.exit_status
        print_lines(f"{language}: {line}" for line in lines)
    return status


def clean(
    *,
    target: Annotated[str | None, "A source folder, or the name of a known target. Default: every target."] = None,
    recordings: Annotated[bool, "Also delete all --replay recordings but the latest, for good."] = False,
    dry_run: Annotated[bool, "Say what would be freed, and delete nothing."] = False,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Delete builds and caches, which are made again when needed.

    Results and paid replies are kept.
    """
    place = find_workspace(workspace)
    known = place.targets()
    # The name is looked up first, so that a target whose source is gone can still be cleaned.
    targets = [*known.values()] if target is None else [known.get(target) or find_target(target, workspace)]
    if not targets:
        raise UsageError(f"There is no target in {place.root}, so there is nothing to clean. Give --workspace.")
    by_target = cleaning.clean(targets, recordings=recordings, dry_run=dry_run)
    freed = sum(sizes.total() for sizes in by_target.values())
    home = targets[0].workspace
    kept = cleaning.size(home.output) + cleaning.size(home.logs)
    if dry_run:
        kept -= freed

    def lines() -> Iterator[str]:
        for name, sizes in by_target.items():
            if parts := [f"{kind} {decimal(size)}" for kind, size in sizes.items() if size]:
                yield f"{name}: {', '.join(parts)}"
        yield f"{'Would free' if dry_run else 'Freed'} {decimal(freed)}. The workspace keeps {decimal(kept)}."

    show(lambda: {"dry_run": dry_run, "freed_bytes": freed, "kept_bytes": kept, "targets": by_target}, lines, json=json)
    return 0
