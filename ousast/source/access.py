"""The one gate to a tree's content: regular files inside it that hold no secret."""

import os
import re
import stat
from pathlib import Path

from ousast.errors import UsageError
from ousast.source import secrets, tree
from ousast.source.caps import LARGEST_FILE, READ, clip, harmless

# Code that parses keys has the marker too, so it takes key material after it to make a secret.
_PRIVATE_KEY = rb"(?s)-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY( BLOCK)?-----.{0,300}?[A-Za-z0-9][A-Za-z0-9+/]{31}"


class Refused(UsageError):
    """The path is not served. Its name comes from the tree or from a model, so it is made harmless."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"`{clip(path, READ.width)}` {reason}.")
        self.reason = reason


class Missing(Refused):
    """No file has that name, though a definition may."""


def locate(root: Path, wanted: str) -> str:
    """The relative path of a file or folder that is given in full or by the unique end of a file's path."""
    if os.path.lexists(root / wanted):
        return confine(root, wanted)
    ending = "/" + os.path.normpath(wanted)
    # A name with unprintable bytes can only be asked for the way it was shown.
    found = [path for path, _ in tree.walk(root) if f"/{harmless(path)}".endswith(ending)]
    if not found:
        raise Missing(wanted, "is not in the target")
    if len(found) > 1:
        raise Refused(wanted, f"fits {len(found)} files. Choose one, such as {harmless(', '.join(found[:6]))}")
    return confine(root, found[0])


def confine(root: Path, path: str) -> str:
    """`path` with every link resolved, relative to `root`."""
    real_root = os.path.realpath(root)
    real = os.path.relpath(os.path.realpath(root / path), real_root)
    if real.partition("/")[0] == "..":
        raise Refused(path, "is outside the target")
    if secrets.is_secret(real) or secrets.is_secret(os.path.relpath(root / path, root)):
        raise Refused(path, "may hold secrets, and is not served")
    return real


def load(root: Path, path: str) -> bytes:
    """A text file's content, to be shown to a person or a model."""
    content = load_for_parsing(root, path)
    if holds_private_key(content):
        raise Refused(path, "holds a private key, and is not served")
    return content


def lines(root: Path, path: str) -> list[str]:
    """None, if the file is not served."""
    try:
        return load(root, path).decode(errors="replace").split("\n")
    except Refused:
        return []


def load_for_parsing(root: Path, path: str) -> bytes:
    file = root / confine(root, path)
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


def holds_private_key(content: bytes) -> bool:
    return b"PRIVATE KEY" in content and re.search(_PRIVATE_KEY, content) is not None
