"""A copy of a tree for jobs. What a job prints may go to a model, so the copy holds no secret file."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ousast.source import secrets, tree


def copy_without_secrets(
    source: Path,
    destination: Path,
    skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False,
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    destination.mkdir(parents=True)
    for path, entry in tree.walk(source, skips=skips):
        checkpoint()
        if not secrets.is_secret(path):
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):
                shutil.copy(entry, destination / path, follow_symlinks=False)
