"""The dependencies that a tree declares, read as data. Whatever names a place instead of a package is set apart."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ousast.settings.table import Table
from ousast.source import access

_REQUIREMENT = r"""[A-Za-z0-9][\w.-]*\s*(\[[\w, .-]*\])?[\s()<>=!~*+,.\w]*(;[\w\s.'"<>=!()-]*)?"""
_PACKAGE = r"(@\w[\w.-]*/)?\w[\w.-]*"
_VERSIONS = r"(?!\.)[\w\s.^~<>=*|+-]*(?<!\.tgz)(?<!\.gz)(?<!\.tar)"
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError, configparser.Error)


def python_requirements(source: Path) -> tuple[list[str], list[str]]:
    """Those to fetch, and those passed over. A requirements.txt counts only if the package itself declares none."""
    lines = list(_of_python_package(source)) or _text(source, "requirements.txt").replace("\\\n", " ").splitlines()
    found = dict.fromkeys(filter(None, (re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in lines)))
    wanted = [one for one in found if re.fullmatch(_REQUIREMENT, one)]
    return wanted, [one for one in found if one not in wanted]


def node_dependencies(source: Path) -> tuple[dict[str, str], list[str]]:
    """A lock file gives its versions, but not its addresses."""
    found: dict[str, str] = {}
    with suppress(*_MALFORMED):
        manifest = json.loads(_text(source, "package.json"))
        for section in ("peerDependencies", "dependencies"):
            found |= {name: str(version) for name, version in manifest.get(section, {}).items()}
    wanted = {name: one for name, one in found.items() if re.fullmatch(_PACKAGE, name) and re.fullmatch(_VERSIONS, one)}
    with suppress(*_MALFORMED):
        locked = json.loads(_text(source, "package-lock.json"))["packages"]
        pins = {name: str(locked[f"node_modules/{name}"]["version"]) for name in wanted}
        wanted |= {name: version for name, version in pins.items() if re.fullmatch(_VERSIONS, version)}
    return wanted, [f"{name} {version}" for name, version in found.items() if name not in wanted]


def names_a_source(cargo_file: Path) -> bool:
    """Whether a manifest or a lock file would send Cargo anywhere but to the default registry."""

    def is_elsewhere(key: str, value: object) -> bool:
        if isinstance(value, dict):
            return key != "metadata" and any(is_elsewhere(*item) for item in value.items())
        if isinstance(value, list):
            return any(is_elsewhere("", item) for item in value)
        return key in ("git", "registry-index") or (key == "source" and not str(value).endswith("/crates.io-index"))

    return is_elsewhere("", Table.read(cargo_file).values)


def _of_python_package(source: Path) -> Iterator[str]:
    with suppress(*_MALFORMED):
        yield from map(str, tomllib.loads(_text(source, "pyproject.toml"))["project"]["dependencies"])
    with suppress(*_MALFORMED):
        settings = configparser.RawConfigParser()
        settings.read_string(_text(source, "setup.cfg"))
        yield from settings["options"]["install_requires"].splitlines()
    with suppress(*_MALFORMED):
        for node in ast.walk(ast.parse(_text(source, "setup.py"))):
            if isinstance(node, ast.keyword) and node.arg == "install_requires" and isinstance(node.value, ast.List):
                yield from map(str, ast.literal_eval(node.value))


def _text(source: Path, name: str) -> str:
    return "\n".join(access.own_lines(source, name))
