"""`ousast clean`."""

from collections.abc import Iterator
from typing import Annotated

from rich.filesize import decimal

from ousast.audit import cleaning
from ousast.cli.options import JsonOption, WorkspaceOption
from ousast.cli.output import show
from ousast.errors import UsageError
from ousast.workspace import find_target, find_workspace


def clean(
    *,
    target: Annotated[str | None, "A source folder, or the name of a known target. Default: all of them."] = None,
    recordings: Annotated[bool, "Also the recordings for --replay, but the latest. They cannot be rebuilt."] = False,
    dry_run: Annotated[bool, "Say what would be freed, and delete nothing."] = False,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Delete the builds and caches, which are made again when needed. Results and what was paid for stay."""
    place = find_workspace(workspace)
    known = place.targets()
    # By name, a target whose source is gone can still be cleaned.
    targets = [*known.values()] if target is None else [known.get(target) or find_target(target, workspace)]
    if not targets:
        raise UsageError(f"There is no target in {place.root}, so there is nothing to clean. Give --workspace.")
    by_target = cleaning.clean(targets, recordings=recordings, dry_run=dry_run)
    freed = sum(sizes.total() for sizes in by_target.values())
    home = targets[0].workspace
    kept = cleaning.size(home.output) + cleaning.size(home.logs) - freed * dry_run

    def lines() -> Iterator[str]:
        for name, sizes in by_target.items():
            if parts := [f"{kind} {decimal(size)}" for kind, size in sizes.items() if size]:
                yield f"{name}: {', '.join(parts)}"
        yield f"{'Would free' if dry_run else 'Freed'} {decimal(freed)}. The workspace keeps {decimal(kept)}."

    show(lambda: {"dry_run": dry_run, "freed_bytes": freed, "kept_bytes": kept, "targets": by_target}, lines, json=json)
    return 0
