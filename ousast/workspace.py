"""Where results live, and which target a command means."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.errors import UsageError
from ousast.storage import digest, locked, write_atomically
from ousast.text import harmless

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
        """It is held from the choice of a target's name until the name is recorded."""
        return self.output / ".naming.lock"

    def targets(self) -> dict[str, "Target"]:
        return {
            pointer.parent.name: Target(self, pointer.parent.name, Path(os.fsdecode(pointer.read_bytes())))
            for pointer in sorted(self.output.glob("*/source"))
            if pointer.is_file()
        }


class NamedSettings(NamedTuple):
    """The file of `--settings`. It is read once, since it may be a pipe."""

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
        """The file that advice should tell the user to edit."""
        return self.settings.path if self.settings else self.own_settings_file

    @property
    def repository(self) -> Path | None:
        """The root of the git work tree that holds the source."""
        return repository_of(self.source)

    @property
    def url(self) -> str | None:
        """Where the source was cloned from, if we cloned it."""
        pointer = self.folder / "url"
        return os.fsdecode(pointer.read_bytes()) if pointer.is_file() else None

    @property
    def audit_lock(self) -> Path:
        return self.folder / "audit.lock"

    @property
    def landmarks_file(self) -> Path:
        return self.folder / "landmarks.json"


def repository_of(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), None)


def user_folder(variable: str, default: str) -> Path:
    """Our folder under one of the XDG base directories, whose specification ignores relative values."""
    base = os.environ.get(variable, "")
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "ousast"


def find_workspace(chosen: Path | None = None, source: Path | None = None) -> Workspace:
    """The chosen workspace, or else the working directory, unless that lies inside an audited tree."""
    return _understood(_locate(chosen, source))


def _understood(workspace: Workspace) -> Workspace:
    if os.path.isfile(workspace.format_file):
        with suppress(ValueError), workspace.format_file.open("rb") as file:
            formats.refuse_newer(workspace.root, int(file.read(20)), formats.WORKSPACE)
    return workspace


def _locate(chosen: Path | None, source: Path | None) -> Workspace:
    if chosen := chosen or _from_environment():
        return Workspace(chosen.resolve())
    here = Path.cwd()
    if source and here.is_relative_to(source):
        return _private_workspace(source)
    # Names are compared first, since the first digest takes a tenth of the time of a short command.
    names = {path.name.rpartition("-")[0] for path in _state_folder().glob("*")}
    for folder in (here, *here.parents):
        if _plain_name(folder.name) in names and (private := _private_workspace(folder)).root.is_dir():
            return private
    return Workspace(here)


def workspace_apart(chosen: Path | None, name: str) -> Workspace:
    """For a command that has no target, and is run inside projects that it should leave no trace in."""
    workspace = find_workspace(chosen or _from_environment() or _state_folder() / name)
    _set_up(workspace)
    return workspace


def find_target(wanted: str | None, chosen_workspace: Path | None = None, *, update: bool = False) -> Target:
    """The target that `wanted` names: a known name, a folder, a git URL, or nothing if the workspace has only one.

    An audit asks for an `update`, which fetches a clone again, unless it is named by its folder.
    """
    target = _find_target(wanted, chosen_workspace, update)
    _keep_private(target.workspace)
    if update or not target.landmarks_file.exists():
        from ousast import landmarks  # Reading and searching seldom need it.

        with suppress(OSError):  # Findings can be listed on a full disk too.
            landmarks.record(target.source, target.landmarks_file)
    return target


def _find_target(wanted: str | None, chosen_workspace: Path | None, update: bool) -> Target:
    if wanted and os.path.isdir(wanted):
        source = Path(wanted).resolve()
        workspace = find_workspace(chosen_workspace, source)
        if not workspace.root.exists() and workspace == _private_workspace(source):
            _bring_along_private_workspace(source)
        return _register(_understood(workspace), source)
    workspace = find_workspace(chosen_workspace)
    if wanted and ":" in wanted:
        return _cloned(workspace, wanted, update)
    target = _known(workspace.targets(), wanted)
    return _cloned(workspace, target.url, update) if update and target.url else _checked(target)


def _known(known: dict[str, Target], wanted: str | None) -> Target:
    if wanted in known:
        return known[wanted]
    names = f" Known targets: {', '.join(known)}." if known else ""
    if wanted is not None:
        raise UsageError(f"The target `{wanted}` is not a folder. Give the root of a source tree.{names}")
    if len(known) != 1:
        raise UsageError(f"Say which source tree to use with --target.{names}")
    return next(iter(known.values()))


def _cloned(workspace: Workspace, url: str, update: bool) -> Target:
    from ousast.clone import Remote  # Reading and searching have no time for its imports.

    remote = Remote.parse(url)
    _set_up(workspace)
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
        # An audit that is under way keeps its source, and the second one is refused when it starts.
        with suppress(BlockingIOError), locked(target.audit_lock, wait=False):
            remote.update(target.source)
    return _recorded(target)


def _clone_of(workspace: Workspace, url: str) -> Target | None:
    name = next((name for name, target in workspace.targets().items() if target.url == url), None)
    return Target(workspace, name, workspace.output.resolve() / name / "clone") if name else None


def _recorded(target: Target) -> Target:
    write_atomically(_checked(target).folder / "source", str(target.source))
    return target


def _from_environment() -> Path | None:
    value = os.environ.get("OUSAST_WORKSPACE")
    return Path(value) if value else None


def _state_folder() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state")


def _private_workspace(source: Path) -> Workspace:
    name = f"{_plain_name(source.name)}-{digest(str(source))[:12]}"
    return Workspace(_state_folder() / name)


def _plain_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name).strip(".-")[:60] or "target"


def _register(workspace: Workspace, source: Path) -> Target:
    if target := _target_at(workspace, source):
        return _checked(target)
    _refuse_inside(workspace, workspace.output, source)
    _set_up(workspace)
    with locked(workspace.naming_lock):
        if target := _target_at(workspace, source):
            return _checked(target)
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


def _target_at(workspace: Workspace, source: Path) -> Target | None:
    return next((target for target in workspace.targets().values() if target.source == source), None)


def _moved_to(source: Path, targets: Iterable[Target]) -> Target | None:
    """The target whose code has left its old place and is now at `source`."""
    from ousast import landmarks  # Only a new path pays for this import.

    likeness = {
        target: (share, target.source.name == source.name)
        for target in targets
        if not target.url and (share := landmarks.moved_share(target.landmarks_file, target.source, source))
    }
    for target in sorted(likeness, key=likeness.__getitem__, reverse=True):
        # An audit in another container may be at work on a path that this one cannot see.
        with suppress(BlockingIOError), locked(target.audit_lock, wait=False):
            return target
    return None


def _bring_along_private_workspace(source: Path) -> None:
    """A private workspace is named after its tree's path, so it is renamed when the tree has moved."""
    workspaces = map(Workspace, sorted(_state_folder().glob("*")))
    targets = (target for one in workspaces for target in one.targets().values())
    if moved := _moved_to(source, (one for one in targets if one.workspace == _private_workspace(one.source))):
        with suppress(FileNotFoundError):  # Another command has just done it.
            moved.workspace.root.rename(_private_workspace(source).root)


def _tell(news: str) -> None:
    print(harmless(news), file=sys.stderr)


def _free_name(known: dict[str, Target], wish: str, origin: str) -> str:
    name = _plain_name(wish)
    return f"{name}-{digest(origin)[:6]}" if name in known else name


def _set_up(workspace: Workspace) -> None:
    """Make the workspace's folders, which are private to the user and keep themselves out of git."""
    for folder in (workspace.logs, workspace.output):
        folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    _keep_private(workspace)
    if not workspace.format_file.exists():
        write_atomically(workspace.format_file, f"{formats.WORKSPACE}\n")
    for folder in (workspace.logs, workspace.output):
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")


def _keep_private(workspace: Workspace) -> None:
    """Close what ousast made to other users. A `logs` or `output` that was there before may be the user's own."""
    ours = [pointer.parent for pointer in workspace.output.glob("*/source") if pointer.is_file()]
    for path in (*ours, *(workspace.logs / name for name in _OUR_LOGS)):
        with suppress(OSError):  # It is missing, or it belongs to another user.
            if (mode := path.lstat().st_mode) & 0o077 and not path.is_symlink():
                path.chmod(mode & _PRIVATE_FOLDER)


def refuse_links(target: Target) -> None:
    """We make none, and would write and delete through one."""
    children = target.folder.iterdir() if target.folder.is_dir() else ()
    if link := next((path for path in (target.folder, *children) if path.is_symlink()), None):
        raise UsageError(f"{link} is a link that ousast did not make. Remove it, or choose another --workspace.")


def _checked(target: Target) -> Target:
    # We record resolved paths only, so any other was put there by someone else, such as an audited tree.
    if not target.source.is_dir() or target.source.resolve() != target.source:
        raise UsageError(f"The source of `{target.name}` is not at {target.source}. Give its path with --target.")
    refuse_links(target)
    _refuse_inside(target.workspace, target.folder, target.source)
    return target


def _refuse_inside(workspace: Workspace, folder: Path, source: Path) -> None:
    if folder.is_relative_to(source):
        raise UsageError(
            f"The workspace {workspace.root} lies inside the target, which is never written or trusted. "
            "Give the target's path with --target, and no --workspace or one outside it."
        )
