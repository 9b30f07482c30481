"""Finds the system's programs, and installs the Debian packages of those that are missing."""

import os
import sys
from _thread import allocate_lock
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from ousast.errors import CannotRun

ESSENTIAL = ("clang", "clang++", "llvm-symbolizer", "llvm-nm", "bwrap", "prlimit", "rg")

_CLANG = ("clang", "libclang-rt-dev")
_NAMED_LIKE_THEIR_PACKAGE = "autoconf automake bison cargo cmake flex g++ git make meson npm pkg-config rustc"
_PACKAGES: dict[str, tuple[str, ...]] = {
    **{program: (program,) for program in _NAMED_LIKE_THEIR_PACKAGE.split()},
    **dict.fromkeys(("clang", "clang++"), _CLANG),
    **dict.fromkeys(("java", "javac"), ("default-jdk-headless",)),
    **dict.fromkeys(("llvm-ar", "llvm-nm", "llvm-objcopy", "llvm-symbolizer"), ("llvm",)),
    "autopoint": ("autopoint", "gettext"),
    "bwrap": ("bubblewrap",),
    "gcc": ("gcc", "libc6-dev"),
    "go": ("golang-go",),
    "libtoolize": ("libtool",),
    "ninja": ("ninja-build",),
    "node": ("nodejs",),
    "prlimit": ("util-linux",),
    "rg": ("ripgrep",),
}
_FOR_RUNNERS = {"cargo", "go", "java", "javac", "node", "npm", "rustc"}
"""The tools of other languages. They are not installed when a C build asks for them, as it can mostly do without."""
_OTHER_NAMES = {"lex": "flex", "pkgconfig": "pkg-config", "yacc": "bison"}
_FUZZER_RUNTIME = "lib/*/libclang_rt.fuzzer*.a"

_installing = allocate_lock()


@cache
def locate(program: str) -> str:
    """Return the program's absolute path, installing the program first if it is missing."""
    require(program)
    path = _find(program)
    assert path
    return path


def require(*programs: str) -> None:
    """Install the packages that these programs need, with the user's consent. Failing that, raise CannotRun."""
    with _installing:
        tried: set[str] = set()
        # Clang's own missing parts show only once clang is installed, so this may take two rounds.
        while packages := missing_packages(*programs):
            if tried.issuperset(packages):
                raise CannotRun(f"The installation did not work. {remedy(packages)}")
            _install(packages)
            tried.update(packages)


def missing_packages(*programs: str) -> list[str]:
    packages: list[str] = []
    for program in programs:
        path = _find(program)
        if path is None and program not in _PACKAGES:
            raise CannotRun(f"`{program}` is not on the PATH. Install it and try again.")
        if path is None:
            packages += _PACKAGES[program]
        elif _PACKAGES.get(program) == _CLANG:
            packages += _missing_from_clang(path)
    return list(dict.fromkeys(packages))


def reported_missing(output: str) -> list[str]:
    """Return the programs that a failed build's `output` says were not found, and that ousast can install."""
    import re  # Only a failed build pays for this import.

    complaint = r"""([\w+-]+)['"]?:? (?:command )?(?:not found|no such file)|could not find ([\w+-]+)"""
    said = re.findall(complaint, output.lower())
    names = {_OTHER_NAMES.get(name, name) for name in map("".join, said)}
    return sorted(name for name in names & _PACKAGES.keys() - _FOR_RUNNERS if not _find(name))


def remedy(packages: Sequence[str]) -> str:
    names = " ".join(packages)
    if _find("apt-get"):
        return f"Run: {'sudo ' if os.geteuid() else ''}apt-get install {names}"
    return f"Install your system's equivalents of these Debian packages: {names}"


def _find(program: str) -> str | None:
    # Unlike shutil.which, this skips relative folders: the working directory may be an audited tree.
    places = (os.path.join(folder, program) for folder in os.get_exec_path() if os.path.isabs(folder))
    return next((path for path in places if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _missing_from_clang(clang: str) -> Iterator[str]:
    """Yield the Debian packages that clang needs for fuzzing and that are not installed.

    Starting clang would slow every probe, so clang is asked only if a library is missing from its usual place.
    """
    prefix = Path(clang).resolve().parent.parent
    if not any(prefix.glob(f"lib/clang/*/{_FUZZER_RUNTIME}")):
        resources = Path("/", _ask(clang, "-print-resource-dir"))
        if not any(resources.glob(_FUZZER_RUNTIME)):
            major = resources.name.partition(".")[0]
            yield f"libclang-rt-{major}-dev" if major.isdigit() else "libclang-rt-dev"
    # Clang takes its C++ library, which libFuzzer needs too, from the newest GCC, even from a partial one.
    gccs = Path("/usr/lib/gcc", f"{os.uname().machine}-linux-gnu").glob("*/crtbegin.o")
    newest = max((start.parent for start in gccs), key=lambda gcc: gcc.name.zfill(8), default=None)
    library = "libstdc++.so"
    if newest and not (newest / library).exists() and _ask(clang, f"-print-file-name={library}") == library:
        yield f"libstdc++-{newest.name}-dev"


def _ask(program: str, *question: str) -> str:
    import subprocess  # Only a missing package pays for this import.

    answer = subprocess.run([program, *question], cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
    return os.fsdecode(answer.stdout).strip()


def _install(packages: Sequence[str]) -> None:
    import subprocess

    apt = _find("apt-get")
    sudo = _find("sudo") if os.geteuid() else None
    if not apt or (os.geteuid() and not (sudo and _user_agrees(packages))):
        raise CannotRun(f"Some system packages are missing. {remedy(packages)}")
    print(f"Installing {', '.join(packages)}.", file=sys.stderr)
    command = [*filter(None, [sudo]), "/usr/bin/env", "DEBIAN_FRONTEND=noninteractive", apt, "-q"]
    subprocess.run([*command, "update"], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    # One unknown name would fail the whole command, and older releases ship compiler-rt within clang.
    known = [package for package in packages if _ask("apt-cache", "show", package)]
    install = ["-o", "DPkg::Lock::Timeout=300", "install", "--yes", "--no-install-recommends", *known]
    subprocess.run([*command, *install], stdin=subprocess.DEVNULL, stdout=sys.stderr)


def _user_agrees(packages: Sequence[str]) -> bool:
    if not (os.isatty(0) and os.isatty(2)):
        return False
    print(f"Install {', '.join(packages)} with sudo apt-get? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


if __name__ == "__main__":
    try:
        require(*ESSENTIAL, *sys.argv[1:])
    except CannotRun as error:
        sys.exit(f"ousast: {error}")
