"""The folders of a workspace and of its targets, and the checks that keep them private and safe to write in."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.errors import UsageError
from ousast.storage import digest, write_atomically

_PRIVATE_FOLDER = 0o700
_OUR_LOGS = ("runs", "index.jsonl", "meter.json", "responses.sqlite", "learn.sqlite")


class Workspace(NamedTuple):
    root: Path

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def output(self) -> Path:
        return self.root / "output"

    @property
    def format_file(self) -> Path:
        return self.output / ".format"

    @property
    def naming_lock(self) -> Path:
        """The lock file that keeps two commands from giving the same name to two new targets."""
        return self.output / ".naming.lock"

    def targets(self) -> dict[str, "Target"]:
        return {
            folder.name: Target(self, folder.name, Path(os.fsdecode((folder / "source").read_bytes())))
            for folder in self.target_folders()
        }

    def target_folders(self) -> list[Path]:
        """Return each target's folder in `output`.

        Such a folder has a file named `source`, which holds the tree's path.
        """
        folders = (self.output / name for name in names_in(self.output))
        return [folder for folder in folders if os.path.isfile(folder / "source")]


class NamedSettings(NamedTuple):
    """The path and the text of the file that `--settings` names. The file is read only once, since it may be a pipe."""

    path: Path
    text: str


class Target(NamedTuple):
    workspace: Workspace
    name: str
    source: Path
    settings: NamedSettings | None = None

    @property
    def folder(self) -> Path:
        return self.workspace.output / self.name

    @property
    def own_settings_file(self) -> Path:
        return self.folder / "target.toml"

    @property
    def settings_file(self) -> Path:
        """The settings file that a message should tell the user to edit."""
        return self.settings.path if self.settings else self.own_settings_file

    @property
    def repository(self) -> Path | None:
        """The root of the git work tree that holds the source."""
        return repository_of(self.source)

    @property
    def url(self) -> str | None:
        """The URL from which ousast cloned the source, or None if the source is the user's own folder."""
        pointer = self.folder / "url"
        return os.fsdecode(pointer.read_bytes()) if pointer.is_file() else None

    @property
    def audit_lock(self) -> Path:
        return self.folder / "audit.lock"

    @property
    def landmarks_file(self) -> Path:
        return self.folder / "landmarks.json"


def target_at(workspace: Workspace, source: Path) -> Target | None:
    return next((target for target in workspace.targets().values() if target.source == source), None)


def repository_of(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), None)


def user_folder(variable: str, default: str) -> Path:
    """Return ousast's folder under the XDG directory in the environment `variable`.

    A relative path there is ignored.
    """
    base = os.environ.get(variable, "")
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "ousast"


def state_folder() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state")


def private_workspace(source: Path) -> Workspace:
    """Return the workspace for commands that are run from inside the tree `source`.

    It is in the user's state folder.
    """
    name = f"{plain_name(source.name)}-{digest(str(source))[:12]}"
    return Workspace(state_folder() / name)


def plain_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name).strip(".-")[:60] or "target"


def names_in(folder: Path) -> list[str]:
    """Return the sorted names in a folder, or [] if it cannot be listed. This starts faster than a glob."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def set_up(workspace: Workspace) -> None:
    """Make the workspace's folders. Only the user can read them, and a `.gitignore` keeps them out of git."""
    for folder in (workspace.logs, workspace.output):
        folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    keep_private(workspace)
    if not workspace.format_file.exists():
        write_atomically(workspace.format_file, f"{formats.WORKSPACE}\n")
    for folder in (workspace.logs, workspace.output):
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")


def keep_private(workspace: Workspace) -> None:
    """Deny other users access to the files and folders that ousast made in the workspace.

    The folders `logs` and `output` themselves keep their permissions, since the user may have made them.
    """
    for path in (*workspace.target_folders(), *(workspace.logs / name for name in _OUR_LOGS)):
        with suppress(OSError):  # The path is missing, or belongs to another user.
            if (mode := path.lstat().st_mode) & 0o077 and not path.is_symlink():
                path.chmod(mode & _PRIVATE_FOLDER)


def refuse_links(target: Target) -> None:
    """Raise UsageError if the target's folder in the workspace is a symbolic link, or holds one.

    ousast makes no links there. A planted link could make it write or delete files elsewhere.
    """
    children = target.folder.iterdir() if target.folder.is_dir() else ()
    if link := next((path for path in (target.folder, *children) if path.is_symlink()), None):
        raise UsageError(f"{link} is a link that ousast did not make. Remove it, or choose another --workspace.")


def checked(target: Target) -> Target:
    # ousast records only resolved paths, so any other path was put there by someone else, such as an audited tree.
    """Return the target if its recorded source exists and its folder is safe to use, or raise UsageError."""
    if not target.source.is_dir() or target.source.resolve() != target.source:
        raise UsageError(f"The source of `{target.name}` is not at {target.source}. Give its path with --target.")
    refuse_links(target)
    refuse_inside(target.workspace, target.folder, target.source)
    return target


def refuse_inside(workspace: Workspace, folder: Path, source: Path) -> None:
    if folder.is_relative_to(source):
        raise UsageError(
            f"The workspace {workspace.root} lies inside the target, which is never written or trusted. "
            "Give the target's path with --target, and no --workspace or one outside it."
        )
