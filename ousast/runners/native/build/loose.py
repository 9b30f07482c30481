"""Guesses flags for sources that no build system compiled, and repairs the flags of sources that do not compile."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ousast.runners.crash import TREE
from ousast.runners.native.build.manifest import CompileUnit
from ousast.source import tree
from ousast.source.c.reader import CFacts

_STANDARD_HEADER = re.compile(
    r"(assert|ctype|dirent|endian|errno|fcntl|features|float|getopt|inttypes|limits|locale|math|memory|pthread|regex"
    r"|sched|signal|std(arg|bool|def|int|io|lib)|strings?|time|unistd|wchar)\.h"
)
_IMPLEMENTATION_SWITCH = re.compile(
    r"^\s*#\s*if(?:def\s+|\s+defined\s*\(?\s*)(\w+_IMPL(?:EMENTATION)?)\b", re.MULTILINE
)

_ASSUMED_C = tuple(f"-include{name}.h" for name in ("stdio", "stdlib", "string", "stdint", "math", "unistd"))
_ASSUMED_CPP = tuple(f"-include{name}" for name in ("cstdint", "cstring", "cstdlib", "cstdio", "limits"))
_FROM_CONFIGURE = tuple(f'-D{name}="0"' for name in ("PACKAGE", "PACKAGE_STRING", "PACKAGE_VERSION", "VERSION"))
_C_REPAIRS = (
    ("-std=gnu11", "-D_GNU_SOURCE"),
    ("-D_GNU_SOURCE", *_ASSUMED_C),
    ("-std=gnu89",),
    ("-D_GNU_SOURCE", *_FROM_CONFIGURE),
    ("-std=gnu2x",),
)
_CPP_REPAIRS = (
    ("-std=gnu++17", *_ASSUMED_CPP),
    ("-std=gnu++20",),
    ("-std=gnu++11", *_ASSUMED_CPP),
    ("-std=gnu++98",),
)


def repairs(unit: CompileUnit) -> Iterator[CompileUnit]:
    """Yield other flags to try for a source that failed to compile.

    They pick another language standard, or include headers that old compilers used to bring in unasked.
    """
    for flags in _CPP_REPAIRS if unit.is_cpp else _C_REPAIRS:
        yield unit._replace(flags=(*unit.flags, *flags))
    if unit.file.endswith(".C"):  # On file systems without case, .C meant plain C.
        yield unit._replace(flags=("-xc", *(flag for flag in unit.flags if "++" not in flag)))


class HeaderLayout:
    """Knows where the headers are in the build's copy of the tree, and which compiler flags find them."""

    def __init__(self, root: Path, index: CFacts) -> None:
        self.root = root
        self.is_test = index.test_files()
        entries = dict(tree.walk(root))
        self.links = {path for path, entry in entries.items() if entry.is_symlink()}
        plain = {os.path.realpath(root / path) for path in entries.keys() - self.links} if self.links else set()
        self.files = [path for path in entries if path not in self.links or os.path.realpath(root / path) in plain]
        """The tree's regular files, and the links that lead to such a file."""
        self._readable = set(self.files)
        self._includes = index.includes()
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self.files:
            if not tree.is_in_other_systems_folder(path):
                self._by_name[os.path.basename(path)].append(path)
        self._included = {os.path.basename(name) for file, name in self._includes if not self.is_test(file)}
        self.flags = (*self._include_flags(for_tests=False), *self._config_flags())

    def text(self, path: str) -> str:
        """Return a file's text, or an empty string if the build removed the file or made it a link out of the tree."""
        return (self.root / path).read_text(errors="replace") if path in self._readable else ""

    def is_included(self, path: str) -> bool:
        return os.path.basename(path) in self._included

    def foreign_headers(self) -> list[str]:
        """Return the headers that the product code includes from outside the tree."""
        names = {name for file, name in self._includes if not self.is_test(file)}
        return sorted(name for name in names if not self._by_name.get(os.path.basename(name)))

    def unit(self, path: str, built: Sequence[CompileUnit]) -> CompileUnit:
        """Guess a source's compiler flags: those of the nearest source in `built`, plus the tree's include paths."""
        unit = CompileUnit(TREE + path)
        folders = (f"{folder}/" for folder in Path(unit.file).parents)
        neighbours = (neighbour for folder in folders for neighbour in built if neighbour.file.startswith(folder))
        nearest = next((neighbour for neighbour in neighbours if neighbour.is_cpp == unit.is_cpp), unit)
        standard = ("-std=gnu++17",) if unit.is_cpp else ()
        own = self._include_flags(for_tests=True) if self.is_test(path) else ()
        return unit._replace(flags=tuple(dict.fromkeys((*standard, *nearest.flags, *self.flags, *own))))

    def implementations(self, headers: Sequence[str], sources: Sequence[CompileUnit]) -> Iterator[CompileUnit]:
        """Yield each header-only library as a source to compile, with its `..._IMPLEMENTATION` macro defined.

        A library is skipped if one of `sources` already defines that macro.
        """
        switches = {path: found[1] for path in headers if (found := _IMPLEMENTATION_SWITCH.search(self.text(path)))}
        texts = [self.text(unit.source) for unit in sources] if switches else []
        for path, macro in switches.items():
            if not any(re.search(rf"#\s*define\s+{macro}\b", text) for text in texts):
                language = "-xc" if path.endswith(".h") else "-xc++"
                # A header-only library may expect another to have been included, without saying so.
                bases = [other for other in switches if other != path and path.startswith(os.path.splitext(other)[0])]
                needs = (f"-include{TREE}{base}" for base in bases)
                yield CompileUnit(TREE + path, (language, f"-D{macro}", *self.flags, *needs))

    def _include_flags(self, *, for_tests: bool) -> Iterator[str]:
        folders = Counter[str]()
        for includer, name in self._includes:
            if (
                _STANDARD_HEADER.fullmatch(name)
                or tree.is_in_other_systems_folder(includer)
                or self.is_test(includer) != for_tests
            ):
                continue
            homes = [path for path in self._by_name[os.path.basename(name)] if f"/{path}".endswith(f"/{name}")]
            if homes and os.path.join(os.path.dirname(includer), name) not in homes[1:]:
                home = min(homes, key=lambda path: (self.is_test(path), tree.is_vendored(path), len(path)))
                folders[home.removesuffix(name)] += 1
        shadowing = {
            path.removesuffix(name)
            for name in filter(_STANDARD_HEADER.fullmatch, list(self._by_name))
            for path in self._by_name[name]
        }
        for folder in sorted({"", *folders}, key=lambda folder: (self.is_test(folder), -folders[folder], folder)):
            # A header of the tree that is named like a standard one must not stand in for it.
            yield ("-iquote" if folder in shadowing else "-I") + os.path.normpath(TREE + folder)

    def _config_flags(self) -> Iterator[str]:
        """Yield flags such as -DHAVE_CONFIG_H. Without them, sources usually do not include the tree's config.h."""
        for name in sorted(self._included):
            if re.fullmatch(r"\w*config\.h", name) and self._by_name[name]:
                yield f"-DHAVE_{name.upper().replace('.', '_')}"
