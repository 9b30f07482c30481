"""The tree's own ways to build, cheapest first. Each is run only to learn its compiler calls and generated files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.probe.recipe import Recipe

BUILD_FOLDER = "_build"

_MAKE = 'make -k -j"$(nproc)"'
_CMAKE = f"cmake -S . -B {BUILD_FOLDER} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5"
_MESON = f"meson setup {BUILD_FOLDER} --wrap-mode=nodownload -Dbuildtype=plain -Dwerror=false"
_AUTOTOOLS = ("autoconf", "automake", "libtoolize", "pkg-config")


class System(NamedTuple):
    name: str
    script: str
    programs: tuple[str, ...] = ()
    listing: str | None = None
    """Where the script leaves a compilation database. Without one, the compiler calls are recorded."""


def systems(source: Path, recipe: Recipe) -> Iterator[System]:
    def first(*names: str) -> str | None:
        return next((name for name in names if (source / name).is_file()), None)

    if recipe.build:
        yield System("target.toml", recipe.build, ("make", *_named_in(recipe.build)))
        return
    listing = f"{BUILD_FOLDER}/compile_commands.json"
    if shipped := first("compile_commands.json", "build/compile_commands.json"):
        yield System("compile_commands.json", "", (), shipped)
    # Configuring alone is quick, and is enough unless the build generates sources.
    if first("CMakeLists.txt"):
        yield System("CMake", _CMAKE, ("cmake", "make"), listing)
        yield System("CMake", f"{_CMAKE} && {_MAKE} -C {BUILD_FOLDER}", ("cmake", "make"), listing)
    if first("meson.build"):
        yield System("meson", _MESON, ("meson", "ninja"), listing)
        yield System("meson", f"{_MESON} && ninja -k0 -C {BUILD_FOLDER}", ("meson", "ninja"), listing)
    if configure := first("configure", "configure.sh", "Configure"):
        run = f"chmod +x {configure} && ./{configure}"
        yield System("configure", f"{run} && {{ make clean; {_MAKE}; }}", ("make",))
    if first("configure.ac", "configure.in"):
        script = f"autoreconf -fi && ./configure --disable-shared && {{ make clean; {_MAKE}; }}"
        yield System("autotools", script, ("make", *_AUTOTOOLS))
    if first("GNUmakefile", "makefile", "Makefile"):
        yield System("Make", f"make clean; {_MAKE}", ("make",))


def _named_in(script: str) -> Iterator[str]:
    yield from (program for program in ("cmake", "meson", "ninja") if program in script)
    if "autoreconf" in script or "autogen" in script:
        yield from _AUTOTOOLS
