"""Tries a tree's build systems, keeps the attempt that compiles the most, and finds the system libraries to link."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.errors import BuildFailed, CannotRun
from ousast.runners.crash import TREE
from ousast.runners.native.build.capture import Capture, capture, joined
from ousast.runners.native.build.compiler import Compiler, Symbols
from ousast.runners.native.build.loose import HeaderLayout, repairs
from ousast.runners.native.build.manifest import CompileUnit, Variant
from ousast.runners.native.build.systems import BUILD_FOLDER, System, systems
from ousast.sandbox.local import Sandbox, remove
from ousast.sandbox.parallel import in_parallel
from ousast.sandbox.toolchain import require
from ousast.settings.target import TargetSettings
from ousast.source import tree
from ousast.source.c.reader import CFacts
from ousast.source.facts import DRIVER_ENTRY

_LINKER_FLAGS = ("-l", "-L", "-Wl,")


class Compiled(NamedTuple):
    system: System
    units: list[CompileUnit]
    """The sources that compiled, with their flags.

    Those that the tree's own build compiles come first, so that the linker prefers their symbols.
    """
    libraries: list[str]
    complaints: dict[str, str]
    """The errors of whatever failed. The key is a build system's name or a source file's path."""
    complete: bool
    own: Sequence[str] = ()
    """The sources that the tree's own build compiles."""
    left_out: Sequence[str] = ()
    """The sources that the tree's own build does not compile. The list is empty if that build failed."""
    guessed: Mapping[str, str] = {}
    """For each source that compiled only with flags that ousast guessed, the error that the tree's own flags gave."""

    @property
    def system_error(self) -> str | None:
        return self.complaints.get(self.system.name)


def link_flags(settings: TargetSettings) -> list[str]:
    return [flag for flag in _user_flags(settings) if flag.startswith(_LINKER_FLAGS)]


def with_user_flags(unit: CompileUnit, settings: TargetSettings) -> CompileUnit:
    flags = [flag for flag in _user_flags(settings) if not flag.startswith(_LINKER_FLAGS)]
    return unit._replace(flags=(*unit.flags, *flags))


def _user_flags(settings: TargetSettings) -> Iterator[str]:
    # An -include with a bare name is left to the search path, since it may well be a system header.
    flags = joined(settings.flags, lambda path: os.path.join(TREE, path))
    return (re.sub(rf"^-include{TREE}(?=[^/]+$)", "-include", flag) for flag in flags)


def compile_or_repair(compiler: Compiler, unit: CompileUnit) -> tuple[CompileUnit, str | None]:
    complaint = compiler.compile(unit)
    if complaint and "file not found" not in complaint:
        for repaired in repairs(unit):
            if not compiler.compile(repaired):
                return repaired, None
    return unit, complaint


class BuildSearch(NamedTuple):
    folder: Path
    """The build's folder, which starts with the subfolders `source`, `drivers` and `runtime`.

    The search moves the `tree` and the object files of its best attempt into it.
    """
    original: Path
    settings: TargetSettings
    facts: CFacts
    sandbox: Sandbox
    say: Callable[[str], None]

    def best(self) -> Compiled:
        tried: list[Compiled] = []
        for system in (*systems(self.folder / "source", self.settings), self._no_system()):
            # If a system could not even configure the tree, having it build will not help.
            if tried and tried[-1].system.name == system.name and tried[-1].system_error:
                continue
            self.say(f"Building with {system.name}")
            tried.append(self._attempt(system, self.folder / f"attempt-{len(tried)}"))
            if self.settings.build and tried[0].system_error:
                raise BuildFailed(f"The `build` command failed:\n{tried[0].system_error}")
            if tried[-1].complete or self.settings.build:
                break
        ran = [number for number in range(len(tried)) if (self.folder / f"attempt-{number}" / "tree").exists()]
        winner = max(ran, key=lambda number: (tried[number].complete, len(tried[number].units)))
        for name in ("tree", Variant.EXACT):
            (self.folder / f"attempt-{winner}" / name).rename(self.folder / name)
        for attempt in self.folder.glob("attempt-*"):
            remove(attempt)
        failures = {one.system.name: one.system_error for one in tried if one.system_error}
        best = tried[winner]
        refused = {path: one.complaints[path] for one in tried for path in one.own if path in one.complaints}
        guessed = {path: why for path, why in refused.items() if path not in best.own and path not in best.complaints}
        return best._replace(complaints=failures | best.complaints, guessed=guessed)

    def _no_system(self) -> System:
        wanted = any(name == "config.h" for _, name in self.facts.includes())
        shipped = any(os.path.basename(path) == "config.h" for path, _ in tree.walk(self.folder / "source"))
        return System("loose sources", ": >config.h" if wanted and not shipped else "")

    def _attempt(self, system: System, folder: Path) -> Compiled:
        compiler = Compiler(folder, Variant.EXACT, self.settings.sanitizers, self.sandbox)
        compiler.objects.mkdir(parents=True)
        for name in ("drivers", "runtime"):
            (folder / name).symlink_to(self.folder / name)
        try:
            captured = self._capture(system, folder / "tree")
        except CannotRun as missing_tool:
            if not system.programs:
                raise
            self.say(f"{system.name} cannot be used. {missing_tool}")
            return Compiled(system, [], [], {system.name: str(missing_tool)}, complete=False)
        layout = HeaderLayout(folder / "tree", self.facts)
        product = self._product(layout)
        own = [unit for unit in captured.units if unit.source in product]
        covered = system.folder if own and not captured.complaint else None
        others = self._left_out(layout, product, own, covered)
        wanted = [with_user_flags(unit, self.settings) for unit in (*own, *others)]
        results = in_parallel(lambda unit: compile_or_repair(compiler, unit), wanted)
        failed = {unit.source: complaint for unit, complaint in results if complaint}
        # A source that is included by another source need not compile by itself.
        complaints = {path: complaint for path, complaint in failed.items() if not layout.is_included(path)}
        if captured.complaint:
            complaints[system.name] = captured.complaint
        complete = bool(own) and not captured.complaint and not any(complaint for _, complaint in results[: len(own)])
        complete &= system.generates or all(
            layout.is_test(path) or self.settings.excludes(path) for path in captured.absent
        )
        units = [unit for unit, complaint in results if not complaint]
        own_paths = [unit.source for unit in own]
        in_its_folder = [path for path in product if covered is not None and path.startswith(covered)]
        left_out = sorted(path for path in set(in_its_folder).difference(own_paths) if path.endswith(tree.SOURCES))
        return Compiled(system, units, captured.libraries, complaints, complete, own_paths, left_out)

    def _capture(self, system: System, destination: Path) -> Capture:
        """Run a build system, and run it again after installing any tools that it reports missing."""
        captured = capture(system, self.folder / "source", self.original, destination, self.sandbox)
        if not captured.lacking:
            return captured
        try:
            require(*captured.lacking)
        except CannotRun as refusal:
            # What the build did before it failed is still the best guide to the tree's flags.
            self.say(f"{system.name} needs {', '.join(captured.lacking)}. {refusal}")
            return captured._replace(complaint=str(refusal))
        remove(destination)
        return self._capture(system._replace(programs=(*system.programs, *captured.lacking)), destination)

    def _product(self, layout: HeaderLayout) -> set[str]:
        """Return the sources and headers to build. Tests are left out, unless the tree has nothing else."""
        code = {path for path in layout.files if path.endswith(tree.SOURCES + tree.HEADERS)}
        code -= {path for path in code if self.settings.excludes(path) or "/CMakeFiles/" in path}
        return {path for path in code if not layout.is_test(path)} or code

    def _left_out(
        self, layout: HeaderLayout, product: set[str], own: list[CompileUnit], covered: str | None
    ) -> list[CompileUnit]:
        """Return the sources that the tree's own build skipped but ousast should still compile, with guessed flags.

        They are the sources in the same folder as a compiled one, which are often optional modules, and all sources
        outside `covered`, the folder that the tree's build handles.
        """
        built = {unit.source for unit in own}
        folders = {os.path.dirname(path) for path in built}
        rest = {path for path in product - built - layout.links if not tree.is_in_other_systems_folder(path)}
        candidates = [path for path in rest if f"/{BUILD_FOLDER}/" not in f"/{path}"]
        candidates.sort(key=lambda path: (layout.is_included(path), tree.is_vendored(path), path))
        sources = [
            layout.unit(path, own)
            for path in candidates
            if path.endswith(tree.SOURCES)
            and (covered is None or not path.startswith(covered) or os.path.dirname(path) in folders)
        ]
        entries = {function.file for name in ("main", DRIVER_ENTRY) for function in self.facts.definitions(name)}
        library = [unit for unit in (*own, *sources) if unit.source not in entries]
        headers = [path for path in candidates if path.endswith(tree.HEADERS)]
        return [*sources, *layout.implementations(headers, library)]


def system_libraries(named: Iterable[str], layout: HeaderLayout) -> Iterator[str]:
    """Yield a `-l` flag for each installed system library that the tree seems to need.

    A library is needed if it is in `named`, or is named like an included header that is not in the tree. The tree's own
    code is linked first, so an installed copy of that code goes unused.
    """
    folders = [*map(Path, ("/usr/lib", "/usr/local/lib", "/usr/lib64")), *Path("/usr/lib").glob("*-linux-*")]
    guessed = (re.sub(r"^lib|lib$", "", re.split(r"[/.]", header)[0]) for header in layout.foreign_headers())
    for name in dict.fromkeys((*named, *guessed)):
        if any((folder / f"lib{name}.so").exists() for folder in folders):
            yield f"-l{name}"


def with_inline_bodies(
    symbols: dict[CompileUnit, Symbols], compiler: Compiler, layout: HeaderLayout, facts: CFacts
) -> dict[CompileUnit, Symbols]:
    """Recompile the sources that rely on the old meaning of `inline`, and return the updated symbols of all sources.

    Before C99, a plain `inline` function had a body to link to. Now it has none, so an unoptimised build fails to link.
    """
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
