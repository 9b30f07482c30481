"""What compiled sources still need in order to link: the system's libraries, and bodies for their inline functions."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ousast.runners.crash import TREE
from ousast.runners.native.build.compiler import Compiler, Symbols
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import CompileUnit
from ousast.sandbox.parallel import in_parallel
from ousast.source.native import NativeIndex


def system_libraries(named: Iterable[str], layout: HeaderLayout) -> Iterator[str]:
    """Flags for the installed libraries that the build names, or that are named like a header which the tree lacks.

    The tree's own code comes first on the command line, so a system's copy of it goes unused.
    """
    folders = [*map(Path, ("/usr/lib", "/usr/local/lib", "/usr/lib64")), *Path("/usr/lib").glob("*-linux-*")]
    guessed = (re.sub(r"^lib|lib$", "", re.split(r"[/.]", header)[0]) for header in layout.foreign_headers())
    for name in dict.fromkeys((*named, *guessed)):
        if any((folder / f"lib{name}.so").exists() for folder in folders):
            yield f"-l{name}"


def with_inline_bodies(
    symbols: dict[CompileUnit, Symbols], compiler: Compiler, layout: HeaderLayout, facts: NativeIndex
) -> dict[CompileUnit, Symbols]:
    """Before C99 a plain `inline` function had a body to link to. Now it has none, which shows without optimisation."""
    defined = {name for names in symbols.values() for name in names.defined}
    lacking = {name for unit, names in symbols.items() if not unit.is_cpp for name in names.needed} - defined
    homes = {
        (name, TREE + function.file)
        for name in lacking
        for function in facts.definitions(name)
        if "inline" in layout.text(function.file)
    }
    inlined, files = {name for name, _ in homes}, {file for _, file in homes}
    older = {
        unit: unit._replace(flags=(*unit.flags, "-fgnu89-inline"))
        for unit, names in symbols.items()
        if not unit.is_cpp and (names.needed & inlined or unit.file in files)
    }
    if not older:
        return symbols
    complaints = in_parallel(compiler.compile, older.values())
    retried = compiler.symbols([unit for unit, why in zip(older.values(), complaints, strict=True) if not why])
    better = {unit: old for unit, old in older.items() if old in retried and retried[old].defined & inlined}
    return {better.get(unit, unit): (retried[better[unit]] if unit in better else symbols[unit]) for unit in symbols}
