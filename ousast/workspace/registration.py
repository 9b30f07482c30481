"""Adds a folder or a git URL to a workspace as a target, and updates the path of a target that has moved."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ousast.storage import digest, locked, write_atomically
from ousast.text import harmless
from ousast.workspace import landmarks
from ousast.workspace.layout import (
    Target,
    Workspace,
    checked,
    names_in,
    plain_name,
    private_workspace,
    refuse_inside,
    set_up,
    state_folder,
    target_at,
)


def register_folder(workspace: Workspace, source: Path) -> Target:
    """Add the folder `source` as a new target and return it. If a known target has moved there, return that instead."""
    refuse_inside(workspace, workspace.output, source)
    set_up(workspace)
    with locked(workspace.naming_lock):
        if target := target_at(workspace, source):
            return checked(target)
        known = workspace.targets()
        if moved := _moved_to(source, known.values()):
            _tell(f"`{moved.name}` has moved from {moved.source} to {source}. Its findings follow it.")
            return _recorded(moved._replace(source=source))
        target = _recorded(Target(workspace, _free_name(known, source.name, str(source)), source))
    for namesake in known.values():
        if namesake.source.name == source.name and not namesake.source.exists():
            _tell(
                f"{source} is not recognised as `{namesake.name}`, which was at {namesake.source}, so it starts afresh "
                f"as `{target.name}`. If it is the same tree, delete {target.folder} and put the new path, "
                f"with no line end, in {namesake.folder / 'source'}."
            )
    return target


def register_clone(workspace: Workspace, url: str, update: bool) -> Target:
    """Return the target for a git URL, and clone it if need be. With `update`, an existing clone is fetched again."""
    from ousast.workspace.clone import Remote  # Only a URL pays for this import.

    remote = Remote.parse(url)
    set_up(workspace)
    if not (target := _clone_of(workspace, remote.url)):
        with locked(workspace.naming_lock):
            if not (target := _clone_of(workspace, remote.url)):
                name = _free_name(workspace.targets(), remote.name, remote.url)
                target = Target(workspace, name, workspace.output.resolve() / name / "clone")
                remote.clone(target.source)
                write_atomically(target.folder / "url", remote.url)
                return _recorded(target)
    if not target.source.exists():
        remote.clone(target.source)
    elif update:
        # The source is not updated under a running audit. The second audit is refused later, when it starts.
        with suppress(BlockingIOError), locked(target.audit_lock, wait=False):
            remote.update(target.source)
    return _recorded(target)


def move_private_workspace(source: Path) -> None:
    """If a known tree has moved to `source`, rename its workspace in the user's state folder.

    The name of that workspace is made from the tree's path.
    """
    workspaces = map(Workspace, (state_folder() / name for name in names_in(state_folder())))
    targets = (target for one in workspaces for target in one.targets().values())
    if moved := _moved_to(source, (one for one in targets if one.workspace == private_workspace(one.source))):
        with suppress(FileNotFoundError):  # Another command may have just renamed the workspace.
            moved.workspace.root.rename(private_workspace(source).root)


def _clone_of(workspace: Workspace, url: str) -> Target | None:
    name = next((name for name, target in workspace.targets().items() if target.url == url), None)
    return Target(workspace, name, workspace.output.resolve() / name / "clone") if name else None


def _recorded(target: Target) -> Target:
    write_atomically(checked(target).folder / "source", str(target.source))
    return target


def _moved_to(source: Path, targets: Iterable[Target]) -> Target | None:
    """Return the target whose code has left its old place and is now at `source`, if there is one."""
    likeness = {
        target: (share, target.source.name == source.name)
        for target in targets
        if not target.url and (share := landmarks.moved_share(target.landmarks_file, target.source, source))
    }
    for target in sorted(likeness, key=likeness.__getitem__, reverse=True):
        # A locked target is skipped, since an audit in another container may be using a path that this process cannot
        # see.
        with suppress(BlockingIOError), locked(target.audit_lock, wait=False):
            return target
    return None


def _tell(news: str) -> None:
    print(harmless(news), file=sys.stderr)


def _free_name(known: dict[str, Target], wish: str, origin: str) -> str:
    name = plain_name(wish)
    return f"{name}-{digest(origin)[:6]}" if name in known else name
