"""Finds the workspace and the target that a command is to work on."""

import os
from contextlib import suppress
from pathlib import Path

from ousast import formats
from ousast.errors import UsageError
from ousast.workspace.layout import (
    Target,
    Workspace,
    checked,
    keep_private,
    names_in,
    plain_name,
    private_workspace,
    set_up,
    state_folder,
    target_at,
)


def find_workspace(chosen: Path | None = None, source: Path | None = None) -> Workspace:
    """Return the workspace that the user chose, or else the working directory.

    If the working directory is inside an audited tree, a folder in the user's state folder is used in its place.
    """
    return _of_known_format(_locate(chosen, source))


def workspace_apart(chosen: Path | None, name: str) -> Workspace:
    """Return a workspace for a command that has no target and must not write to the working directory.

    Unless the user chose a workspace, it is the folder `name` in the user's state folder.
    """
    workspace = find_workspace(chosen or _from_environment() or state_folder() / name)
    set_up(workspace)
    return workspace


def find_target(wanted: str | None, chosen_workspace: Path | None = None, *, update: bool = False) -> Target:
    """Return the target that `wanted` names: a known name, a folder or a git URL. None means the only known target.

    With `update`, which audits pass, a target that was cloned from a URL is fetched again. It is not fetched if
    `wanted` is the path of the clone.
    """
    target = _find_target(wanted, chosen_workspace, update)
    keep_private(target.workspace)
    if update or not target.landmarks_file.exists():
        from ousast.workspace import landmarks  # `peek` and `search` seldom need this import.

        with suppress(OSError):  # Findings can be listed on a full disk too.
            landmarks.record(target.source, target.landmarks_file)
    return target


def _find_target(wanted: str | None, chosen_workspace: Path | None, update: bool) -> Target:
    if wanted and os.path.isdir(wanted):
        return _target_in_folder(Path(wanted).resolve(), chosen_workspace)
    workspace = find_workspace(chosen_workspace)
    url = wanted
    if not (url and ":" in url):
        target = _known(workspace.targets(), wanted)
        if not (update and (url := target.url)):
            return checked(target)
    from ousast.workspace.registration import register_clone  # A known target is found faster without this import.

    return register_clone(workspace, url, update)


def _target_in_folder(source: Path, chosen_workspace: Path | None) -> Target:
    workspace = find_workspace(chosen_workspace, source)
    if target := target_at(workspace, source):
        return checked(target)
    from ousast.workspace import registration

    if not workspace.root.exists() and workspace == private_workspace(source):
        registration.move_private_workspace(source)
    return registration.register_folder(_of_known_format(workspace), source)


def _known(known: dict[str, Target], wanted: str | None) -> Target:
    if wanted in known:
        return known[wanted]
    names = f" Known targets: {', '.join(known)}." if known else ""
    if wanted is not None:
        raise UsageError(f"The target `{wanted}` is not a folder. Give the root of a source tree.{names}")
    if len(known) != 1:
        raise UsageError(f"Say which source tree to use with --target.{names}")
    return next(iter(known.values()))


def _of_known_format(workspace: Workspace) -> Workspace:
    if os.path.isfile(workspace.format_file):
        with suppress(ValueError), workspace.format_file.open("rb") as file:
            formats.refuse_newer(workspace.root, int(file.read(20)), formats.WORKSPACE)
    return workspace


def _locate(chosen: Path | None, source: Path | None) -> Workspace:
    if chosen := chosen or _from_environment():
        return Workspace(chosen.resolve())
    here = Path.cwd()
    if source and here.is_relative_to(source):
        return private_workspace(source)
    # Names are compared first, since loading hashlib for a digest takes a tenth of a short command's time.
    names = {name.rpartition("-")[0] for name in names_in(state_folder())}
    for folder in (here, *here.parents) if names else ():
        if plain_name(folder.name) in names and (private := private_workspace(folder)).root.is_dir():
            return private
    return Workspace(here)


def _from_environment() -> Path | None:
    value = os.environ.get("OUSAST_WORKSPACE")
    return Path(value) if value else None
