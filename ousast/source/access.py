"""Reads the audited tree's files, and decides which of them a model may see.

Such a file is called "served". It must be a regular file inside the tree, must not be ignored by git, and must not look
secret by its name or content. Work that stays on this machine, such as parsing, also reads the files that git ignores.
"""

import os
import stat
from pathlib import Path

from ousast.errors import UsageError
from ousast.source import tree
from ousast.source.caps import LARGEST_FILE, READ, clip
from ousast.source.privacy import secrets
from ousast.source.repository.ignoring import Ignored
from ousast.text import harmless

_ONLY_LF_ENDS_A_LINE = (".go", ".rs", ".rb")


class Refused(UsageError):
    """The path may not or cannot be read. The message escapes the path, since it comes from the tree or a model."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"`{clip(path, READ.width)}` {reason}.")
        self.reason = reason


class Missing(Refused):
    """No file has the name that was asked for. The caller may still find a function or a type of that name."""


def locate(root: Path, wanted: str) -> str:
    """Return the path of a file or folder within the tree. `wanted` may be just the end of a file's path, if unique."""
    if os.path.lexists(root / wanted):
        return confine(root, wanted)
    ending = "/" + os.path.normpath(wanted)
    # A user can ask for a name with unprintable bytes only in the escaped form in which it was shown.
    found = [path for path, _ in tree.walk(root) if f"/{harmless(path)}".endswith(ending)]
    if not found:
        raise Missing(wanted, "is not in the target")
    ignored = Ignored(root)
    found = [path for path in found if path not in ignored] or found[:1]
    if len(found) > 1:
        raise Refused(wanted, f"fits {len(found)} files. Choose one, such as {harmless(', '.join(found[:6]))}")
    return confine(root, found[0])


def confine(root: Path, path: str) -> str:
    """Return `path` relative to `root`, with links resolved.

    Raise Refused if it leaves the tree or names a secret file.
    """
    real_root = os.path.realpath(root)
    real = os.path.relpath(os.path.realpath(root / path), real_root)
    if real.partition("/")[0] == "..":
        raise Refused(path, "is outside the target")
    if (root / real).is_dir():  # A folder such as `credentials` may be a package. Each file in it is judged itself.
        return real
    if secrets.is_secret(real) or secrets.is_secret(os.path.relpath(root / path, root)):
        raise Refused(path, "may hold secrets, and is not served")
    return real


def load(root: Path, path: str) -> bytes:
    """Return a text file as a model may see it: with LF line ends, and with any secrets in it masked."""
    return secrets.masked(path, with_plain_line_ends(path, load_exact(root, path)))


def load_exact(root: Path, path: str, ignored: Ignored | None = None) -> bytes:
    """Return a file's unchanged bytes, or raise Refused if no model may see it. The caller must mask what it shows."""
    real = confine(root, path)
    content = _read(root / real, path)
    if real in (ignored or Ignored(root)):
        raise Refused(path, "is ignored by git, and is not served")
    if reason := why_secret(real, content):
        raise Refused(path, f"{reason}, and is not served")
    return content


def why_secret(path: str, content: bytes) -> str:
    """Return why this content makes the whole file secret, or "".

    An access token does not make source code or a build file secret. There, only the token is masked.
    """
    if secrets.holds_private_key(content):
        return "holds a private key"
    if not tree.is_code(path) and secrets.holds_token(content) and not tree.is_build_file(path):
        return "holds an access token"
    return ""


def lines(root: Path, path: str) -> list[str]:
    """Return a file's lines with secrets masked, or [] if no model may see the file."""
    try:
        return load(root, path).decode(errors="replace").split("\n")
    except Refused:
        return []


def own_lines(root: Path, path: str) -> list[str]:
    """Return a file's unmasked lines, even if git ignores it. They are for ousast's own use, never for a model."""
    try:
        content = load_for_parsing(root, path)
    except Refused:
        return []
    return [] if why_secret(path, content) else content.decode(errors="replace").split("\n")


def load_for_parsing(root: Path, path: str) -> bytes:
    """Return a text file with LF line ends, even if git ignores it. It is unmasked, so it must not reach a model."""
    return with_plain_line_ends(path, _read(root / confine(root, path), path))


def with_plain_line_ends(path: str, content: bytes) -> bytes:
    """End each line in LF, so that lines are numbered as the file's compiler numbers them."""
    if b"\r" not in content:
        return content
    content = content.replace(b"\r\n", b"\n")
    cr_ends_a_line = (tree.is_code(path) or b"\n" not in content) and not path.endswith(_ONLY_LF_ENDS_A_LINE)
    return content.replace(b"\r", b"\n") if cr_ends_a_line else content


def _read(file: Path, path: str) -> bytes:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Refused(path, "is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
        if status.st_size > LARGEST_FILE:
            raise Refused(path, f"is larger than {LARGEST_FILE >> 20} MB")
        content = file.read_bytes()
    except OSError as error:
        raise Refused(path, f"cannot be read: {error.strerror}") from error
    if b"\0" in content[:1024]:
        raise Refused(path, "is a binary file")
    return content
