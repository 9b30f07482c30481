"""Where results live, and which target a command means."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.storage import digest, write_atomically


class Workspace(NamedTuple):
    root: Path

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def output(self) -> Path:
        return self.root / "output"

    def targets(self) -> dict[str, "Target"]:
        return {
            pointer.parent.name: Target(self, pointer.parent.name, Path(os.fsdecode(pointer.read_bytes())))
            for pointer in sorted(self.output.glob("*/source"))
            if pointer.is_file()
        }


class Target(NamedTuple):
    workspace: Workspace
    name: str
    source: Path

    @property
    def folder(self) -> Path:
        return self.workspace.output / self.name


def user_folder(variable: str, default: str) -> Path:
    """Our folder under one of the XDG base directories, whose specification ignores relative values."""
    base = os.environ.get(variable, "")
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "ousast"


def find_workspace(chosen: Path | None = None, source: Path | None = None) -> Workspace:
    """The chosen workspace, or else the working directory, unless that lies inside an audited tree."""
    if chosen := chosen or _from_environment():
        return Workspace(chosen.resolve())
    here = Path.cwd()
    if source and here.is_relative_to(source):
        return _private_workspace(source)
    for folder in (here, *here.parents):
        if (private := _private_workspace(folder)).root.is_dir():
            return private
    return Workspace(here)


def find_target(wanted: str | None, chosen_workspace: Path | None = None) -> Target:
    """The target that `wanted` names: a known name, a folder, or nothing if the workspace has only one."""
    workspace = find_workspace(chosen_workspace)
    known = workspace.targets()
    if wanted and os.path.isdir(wanted):
        source = Path(wanted).resolve()
        return _register(find_workspace(chosen_workspace, source), source)
    if wanted in known:
        return _checked(known[wanted])
    names = f" Known targets: {', '.join(known)}." if known else ""
    if wanted is not None:
        raise UsageError(f"The target `{wanted}` is not a folder. Give the root of a source tree.{names}")
    if len(known) != 1:
        raise UsageError(f"Say which source tree to use with --target.{names}")
    return _checked(*known.values())


def _from_environment() -> Path | None:
    value = os.environ.get("OUSAST_WORKSPACE")
    return Path(value) if value else None


def _private_workspace(source: Path) -> Workspace:
    name = f"{_plain_name(source)}-{digest(str(source))[:12]}"
    return Workspace(user_folder("XDG_STATE_HOME", ".local/state") / name)


def _plain_name(source: Path) -> str:
    return re.sub(r"[^\w.+-]+", "-", source.name).strip(".-")[:60] or "target"


def _register(workspace: Workspace, source: Path) -> Target:
    known = workspace.targets()
    for target in known.values():
        if target.source == source:
            return _checked(target)
    name = _plain_name(source)
    if name in known:
        name += f"-{digest(str(source))[:6]}"
    target = _checked(Target(workspace, name, source))
    for folder in (workspace.logs, workspace.output):
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")
    write_atomically(target.folder / "source", str(source))
    return target


def _checked(target: Target) -> Target:
    # We record resolved paths only, so any other was put there by someone else, such as an audited tree.
    if not target.source.is_dir() or target.source.resolve() != target.source:
        raise UsageError(f"The source of `{target.name}` is not at {target.source}. Give its path with --target.")
    if target.folder.is_relative_to(target.source):
        raise UsageError(
            f"The workspace {target.workspace.root} lies inside the target, which is never written or trusted. "
            "Give the target's path with --target, and no --workspace or one outside it."
        )
    return target
