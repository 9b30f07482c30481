"""Reads and restricts the file that `--settings` names.

That file lives in a repository, so anyone who can open a pull request may have written it.
"""

import os
from pathlib import Path

from ousast import formats, intake
from ousast.errors import UsageError
from ousast.settings.table import Table
from ousast.workspace import NamedSettings, Target


def read(path: Path, target: Target) -> NamedSettings:
    path = Path(os.path.abspath(path))
    place, repository = path.parent.resolve() / path.name, target.repository or target.source
    if place.is_relative_to(repository) and not _is_within(place, repository):
        raise UsageError(f"{path} is a link that leaves the repository. Name a file that is no link.")
    return NamedSettings(path, intake.as_text(intake.read_bytes(path, intake.SETTINGS), path))


def keep(target: Target) -> None:
    """Save a copy of the audit's `--settings` file, so that later reports use the same settings as the audit did."""
    if target.settings:
        fields = {"path": str(target.settings.path), "text": target.settings.text}
        formats.save(_record(target), formats.AUDITED_SETTINGS, fields)
    else:
        _record(target).unlink(missing_ok=True)


def of_latest_audit(target: Target) -> NamedSettings | None:
    """Return the saved copy of the latest audit's `--settings` file, or None. The original file is not opened."""
    try:
        fields = formats.load(_record(target), formats.AUDITED_SETTINGS)
        return NamedSettings(Path(fields["path"]), fields["text"])
    except (FileNotFoundError, ValueError, KeyError):
        return None


def confine(table: Table, key: str, paths: tuple[str, ...], target: Target) -> None:
    """Raise UsageError if the untrusted `--settings` file gives a forbidden path, such as one outside the tree."""
    for path in paths:
        if problem := _problem_with(path, key, target.source):
            raise table.error(key, f"names {problem}. Only {target.own_settings_file} may do that.")


def _problem_with(path: str, key: str, source: Path) -> str | None:
    """Return why the path is not allowed, or None.

    The reason never repeats the path, which may be a URL with a password.
    """
    place = source / os.path.expanduser(path)
    if key == "peers" and not os.path.isdir(place):
        return "something other than a folder of the tree"
    if not _is_within(place, source):
        return "a place outside the tree"
    parts = Path(os.path.realpath(place)).relative_to(source).parts
    if ".git" in parts:
        return "git's own data"
    if key == "environment" and not parts:
        return "the whole tree"
    if key == "environment" and any(os.path.lexists(place / mark) for mark in ("pyvenv.cfg", "bin/python3")):
        return "a virtual environment, whose links lead out of the tree"
    return None


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder)


def _record(target: Target) -> Path:
    return target.folder / "audited-settings.json"
