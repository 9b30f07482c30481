"""Finds each language's real programs. A version manager's shim cannot work in the sandbox, or obeys the tree."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.sandbox import toolchain
from ousast.settings.table import Table
from ousast.settings.target import Language

_PROGRAMS = {
    Language.NODE: ("node",),
    Language.GO: ("go", "gcc"),
    Language.RUST: ("cargo", "rustc", "gcc"),
    Language.JAVA: ("javac", "java"),
}


class Toolchain(NamedTuple):
    programs: tuple[str, ...]
    """The first is the language's own."""
    folders: tuple[str, ...] = ()
    """What they need to see beyond the usual parts of their prefixes."""


def toolchain_of(language: Language, environment: Path | None = None) -> Toolchain:
    """Raises CannotRun, with the remedy, if a program is missing."""
    if language is Language.PYTHON:
        return Toolchain((str(environment / "bin/python3") if environment else os.path.realpath(sys.executable),))
    if packages := toolchain.missing_packages(*_PROGRAMS[language]):
        raise CannotRun(f"The {language} runner lacks its toolchain. {toolchain.remedy(packages)}")
    programs = tuple(map(real_program, _PROGRAMS[language]))
    home = str(Path(programs[0]).parents[1])
    if language is Language.JAVA:
        return Toolchain(programs, (home, *map(str, Path("/etc").glob("java*"))))
    return Toolchain(programs, (home,) if language is Language.GO and Path(home, "pkg/tool").exists() else ())


def real_program(name: str) -> str:
    path = Path(toolchain.locate(name))
    if name in ("cargo", "rustc") and path.with_name("rustup").exists():
        return _behind_rustup(path)
    return str(path) if name == "gcc" else os.path.realpath(path)


def _behind_rustup(proxy: Path) -> str:
    homes = (os.environ.get("RUSTUP_HOME"), Path.home() / ".rustup", proxy.parent.parent.parent / ".rustup")
    for home in (Path(home) for home in homes if home):
        if (home / "settings.toml").exists():
            chosen = os.environ.get("RUSTUP_TOOLCHAIN") or Table.read(home / "settings.toml").get(
                "default_toolchain", str
            )
            for program in sorted(home.glob(f"toolchains/{chosen}*/bin/{proxy.name}")):
                return str(program)
    raise CannotRun("rustup has no default toolchain. Run: rustup default stable")
