"""Holds ousast's version, and reads ousast's own code so that a cache can go stale when that code changes."""

import os
from collections.abc import Iterator

VERSION = "0.2.0"
"""The version is kept here because a checkout has no package metadata to read it from."""

_PACKAGE = os.path.dirname(__file__)


def our_code(*paths: str) -> Iterator[bytes]:
    """Yield the content of these files and folders of ousast's own code, to be hashed into the key of a cache.

    A missing path raises an error, so that code which was moved cannot drop out of a key unnoticed.
    """
    for path in paths:
        if os.path.isdir(full_path := os.path.join(_PACKAGE, path)):
            yield from our_code(*(f"{path}/{name}" for name in sorted(os.listdir(full_path)) if name != "__pycache__"))
        else:
            with open(full_path, "rb") as file:
                yield file.read()
