"""Downloads the dependencies that a tree declares.

This step can reach the network, so it must run no code from the tree or from a package. Each package manager starts in
a folder that ousast made, and is given only names and versions. The user's own settings choose the registry.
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
"""The subfolder of its temporary folder in which `Language.install` must leave the downloaded dependencies."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError)
"""The exceptions that reading a malformed project file, such as package.json, may raise."""


def install(language: Language) -> list[str]:
    """Install the tree's dependencies for one language, and return messages for the user.

    Any that were installed earlier stay in place until the new download is complete.
    """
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
