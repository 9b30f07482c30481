"""Lists the build systems that a tree has, such as CMake or Make, quickest first.

ousast runs them only to learn the compiler flags and to get the generated files.
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.settings.target import TargetSettings
from ousast.source import tree

BUILD_FOLDER = "_build"

_MAKE = 'make -k -j"$(nproc)"'
_AFRESH = f"rm -rf {BUILD_FOLDER}"
_CMAKE = f"cmake -S . -B {BUILD_FOLDER} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5"
_MESON = f"meson setup {BUILD_FOLDER} --wrap-mode=nodownload -Dbuildtype=plain -Dwerror=false"
_AUTOTOOLS = ("autoconf", "automake", "libtoolize", "pkg-config")
# Git keeps no empty folder, and automake refuses a tree without the files that GNU prescribes.
_AUTORECONF = "mkdir -p m4 && touch AUTHORS ChangeLog NEWS README && autoreconf -fi"
# Only a compiler that is called by its plain name is recorded, and /opt/bin/gcc-4.8 is unlikely to be here.
_PLAIN_COMPILERS = (
    r"find . -type f \( -iname '*makefile*' -o -name '*.mk' \) -exec sed -i -E"
    r" 's,(^|[=@[:space:]])(/\S*/bin/)?(g?cc|[gc]\+\+|clang(\+\+)?)(-[0-9.]+)?(\s|$),\1\3\6,' {} +"
)


class System(NamedTuple):
    name: str
    script: str
    programs: tuple[str, ...] = ()
    listing: str | None = None
    """The path of the compile_commands.json that exists after `script` has run.

    If it is None, ousast records the script's compiler calls instead.
    """
    generates: bool = True
    """Whether `script` runs the full build, and so creates any generated sources. If not, it at most configures."""
    folder: str = ""
    """The folder that this system builds, with a final slash. It is empty for the whole tree."""


def systems(source: Path, settings: TargetSettings) -> list[System]:
    if settings.build:
        return [System("target.toml", settings.build, ("make", *_named_in(settings.build)))]
    return list(_in_folder(source)) or _one_folder_down(source, settings)


def _in_folder(source: Path) -> Iterator[System]:
    def first(*names: str) -> str | None:
        return next((name for name in names if (source / name).is_file()), None)

    listing = f"{BUILD_FOLDER}/compile_commands.json"
    if shipped := first("compile_commands.json", "build/compile_commands.json"):
        yield System("compile_commands.json", "", (), shipped, generates=False)
    # Configuring alone is quick, and is enough unless the build generates sources.
    if first("CMakeLists.txt"):
        cmake = " ".join([f"{_AFRESH} && {_CMAKE}", *_without_extras(source / "CMakeLists.txt")])
        yield System("CMake", cmake, ("cmake", "make"), listing, generates=False)
        yield System("CMake", f"{cmake} && {_MAKE} -C {BUILD_FOLDER}", ("cmake", "make"), listing)
    if first("meson.build"):
        yield System("meson", f"{_AFRESH} && {_MESON}", ("meson", "ninja"), listing, generates=False)
        yield System("meson", f"{_AFRESH} && {_MESON} && ninja -k0 -C {BUILD_FOLDER}", ("meson", "ninja"), listing)
    if configure := first("configure", "configure.sh", "Configure"):
        run = f"chmod +x {configure} && ./{configure}"
        yield System("configure", f"{run} && {{ make clean; {_MAKE}; }}", ("make",))
    if first("configure.ac", "configure.in"):
        script = f"{_AUTORECONF} && ./configure --disable-shared && {{ make clean; {_MAKE}; }}"
        yield System("autotools", script, ("make", *_AUTOTOOLS))
    if first("GNUmakefile", "makefile", "Makefile"):
        yield System("Make", f"{_PLAIN_COMPILERS}; make clean; {_MAKE} || {_MAKE} CC=cc CXX=c++", ("make",))


def _without_extras(lists: Path) -> list[str]:
    """Return CMake options that turn off tests and documentation, which often need a download or a missing tool."""
    text = "" if lists.is_symlink() else lists.read_text(errors="replace")
    options = re.findall(r"(?ai)option\s*\(\s*(\w*(?:TEST(?:S|ING)?|BENCHMARKS?|DOCS?|DOCUMENTATION))\s", text)
    wanted_off = (name for name in options if not re.search(r"(?i)(^|_)(NO|DISABLE|SKIP|WITHOUT)_", name))
    return [f"-D{name}=OFF" for name in dict.fromkeys(("BUILD_TESTING", *wanted_off))]


def _one_folder_down(source: Path, settings: TargetSettings) -> list[System]:
    """Return the build systems of the one subfolder that has any.

    If several subfolders have some, return none, since it is unclear which is the main project.
    """
    names = [f"{child.name}/" for child in source.iterdir() if child.is_dir() and not child.is_symlink()]
    own = [name for name in names if not (tree.is_test(name) or tree.is_vendored(name) or settings.excludes(name))]
    projects = {name: found for name in own if (found := list(_in_folder(source / name)))}
    if len(projects) != 1:
        return []
    folder, found = projects.popitem()
    return [
        system._replace(
            script=system.script and f"cd {shlex.quote(f'./{folder}')} && {{ {system.script}; }}",
            listing=system.listing and folder + system.listing,
            folder=folder,
        )
        for system in found
    ]


def _named_in(script: str) -> Iterator[str]:
    yield from (program for program in ("cmake", "meson", "ninja") if program in script)
    if "autoreconf" in script or "autogen" in script:
        yield from _AUTOTOOLS
