"""Reads the dependencies that a Python tree declares, without running its code, and installs their wheels."""

import ast
import configparser
import os
import re
import sys
import sysconfig
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ousast.runners.testcases.installing import FETCHED, MALFORMED, call, manifest_text

_REQUIREMENT = r"""[A-Za-z0-9][\w.-]*\s*(\[[\w, .-]*\])?[\s()<>=!~*+,.\w]*(;[\w\s.'"<>=!()-]*)?"""


def install(source: Path, draft: Path) -> list[str]:
    wanted, passed_over = requirements(source)
    if wanted:
        call([os.path.realpath(sys.executable), "-I", "-m", "venv", "--without-pip", FETCHED], draft)
        # With --target the new environment's interpreter never starts, and so reads no package's .pth file.
        packages = sysconfig.get_path("purelib", "venv", {"base": str(draft / FETCHED)})
        pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        call([*pip, "--only-binary", ":all:", "--target", packages, "--", *wanted], draft)
    return passed_over


def requirements(source: Path) -> tuple[list[str], list[str]]:
    """Return the requirements to install, and the lines to skip because they hold a URL, a path or an option.

    requirements.txt is read only if pyproject.toml, setup.cfg and setup.py declare no dependencies.
    """
    lines = list(_of_package(source)) or manifest_text(source, "requirements.txt").replace("\\\n", " ").splitlines()
    found = dict.fromkeys(filter(None, (re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in lines)))
    wanted = [one for one in found if re.fullmatch(_REQUIREMENT, one)]
    return wanted, [one for one in found if one not in wanted]


def _of_package(source: Path) -> Iterator[str]:
    with suppress(*MALFORMED):
        yield from map(str, tomllib.loads(manifest_text(source, "pyproject.toml"))["project"]["dependencies"])
    with suppress(*MALFORMED, configparser.Error):
        settings = configparser.RawConfigParser()
        settings.read_string(manifest_text(source, "setup.cfg"))
        yield from settings["options"]["install_requires"].splitlines()
    with suppress(*MALFORMED):
        for node in ast.walk(ast.parse(manifest_text(source, "setup.py"))):
            if isinstance(node, ast.keyword) and node.arg == "install_requires" and isinstance(node.value, ast.List):
                yield from map(str, ast.literal_eval(node.value))
