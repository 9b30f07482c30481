"""Fetches a tree's declared dependencies. This has the network, so nothing of the tree or of a package may run.

Each tool starts in a folder of ours and is told only names and versions. Its registry is the user's own setting.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ousast.errors import CannotRun
from ousast.runners.testcases.language import Language
from ousast.sandbox.local import remove
from ousast.source import access
from ousast.storage import locked

FETCHED = "fetched"
"""The folder that a language's `install` leaves in its draft."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError)
"""What reading a manifest of the wrong shape may raise."""


def install(language: Language) -> list[str]:
    """Return what there is to say about it. The earlier dependencies stay until the new ones are complete."""
    destination = language.installed
    draft = destination.with_name("draft")
    with locked(destination.with_name("installing.lock")):
        remove(draft)
        draft.mkdir()
        try:
            if (passed_over := language.install(draft)) is None:
                settings = language.target.settings_file
                return [
                    f"nothing is fetched. Name a folder of its libraries as `environment` under [runner] in {settings}."
                ]
            remove(destination)
            if has_any := (draft / FETCHED).exists():
                (draft / FETCHED).rename(destination)
        finally:
            remove(draft)
    said = f"installed in {destination}" if has_any else "there is nothing to fetch"
    return [said, *(f"passed over, since it is not a name and a version: {one}" for one in passed_over)]


def call(command: Sequence[str], folder: Path, **env: str) -> None:
    done = subprocess.run(command, cwd=folder, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = "\n".join(done.stderr.decode(errors="replace").strip().splitlines()[-8:])
        raise CannotRun(f"The dependencies could not be fetched:\n{re.sub(r'//[^/ ]*@', '//', said)}")


def manifest_text(source: Path, name: str) -> str:
    return "\n".join(access.own_lines(source, name))
