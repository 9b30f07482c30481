"""Builds the library and its harnesses from a copy of the source.

A harness is dropped if it does not link, or if it fails on trivial input.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.errors import BuildFailed, CannotRun, UsageError
from ousast.runners import secret_values
from ousast.runners.crash import TREE
from ousast.runners.harness import Origin
from ousast.runners.native.build.compiler import Compiler, Symbols
from ousast.runners.native.build.library import (
    BuildSearch,
    Compiled,
    compile_or_repair,
    link_flags,
    system_libraries,
    with_inline_bodies,
    with_user_flags,
)
from ousast.runners.native.build.linker import Linker
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import (
    NOT_BUILT,
    Build,
    CompileUnit,
    Dropped,
    Manifest,
    NativeHarness,
    Variant,
    gist,
)
from ousast.runners.native.drivers.generator import Generator
from ousast.runners.native.screening import screen
from ousast.sandbox.local import Sandbox, remove
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import TargetSettings, advice, load_settings
from ousast.source import tree
from ousast.source.c.reader import CFacts
from ousast.source.facts import DRIVER_ENTRY, Function
from ousast.source.privacy import snapshot
from ousast.source.privacy.secrets import redact
from ousast.text import Say, harmless
from ousast.workspace import Target

_MOST_PROGRAMS = 8
_SMALL_TREE_UNITS = 8
_READS_STDIN = {"stdin", "getchar", "gets", "read", "scanf", "__isoc99_scanf", "__isoc23_scanf", "std::cin"}


class Library(NamedTuple):
    compiled: Compiled
    layout: HeaderLayout
    symbols: dict[CompileUnit, Symbols]
    """The symbols that each compiled source defines and needs. This covers programs and the tree's own drivers too."""
    manifest: Manifest


class Builder:
    def __init__(self, target: Target, settings: TargetSettings, sandbox: Sandbox, folder: Path, say: Say) -> None:
        self._target = target
        self._settings = settings
        self._sandbox = sandbox
        self._folder = folder
        self._say = say
        self._index = CFacts(target)
        self._compiler = Compiler(folder, Variant.EXACT, settings.sanitizers, sandbox)
        self._notes: list[str] = []
        self._dropped: list[Dropped] = []

    def build(self, changed: Collection[Function] = ()) -> Manifest:
        """Build the library and its harnesses. The `changed` functions are the first to get harnesses."""
        compiled, layout, symbols, manifest = self.library()
        self._say("Writing drivers")
        library = {unit: symbols[unit] for unit in manifest.library}
        generator = Generator(self._compiler, layout, library, self._index, self._settings)
        candidates = [*self._own_harnesses(symbols, layout, changed), *generator.write_drivers(changed)]
        self._notes += generator.notes
        harnesses = self._usable(manifest, _with_unique_names(candidates))
        if not harnesses and compiled.complaints and not compiled.units:
            raise BuildFailed(f"The build failed:\n{list(compiled.complaints.values())[-1]}\n{advice(self._target)}")
        return manifest._replace(harnesses=tuple(harnesses), notes=tuple(self._notes), dropped=self._dropped)

    def library(self) -> Library:
        """Compile the tree's own code, and make no harness yet."""
        self._sandbox.check()
        self._snapshot()
        self._index.refresh(lambda: self._sandbox.cancelled)
        attempts = BuildSearch(self._folder, self._target.source, self._settings, self._index, self._sandbox, self._say)
        try:
            compiled = attempts.best()
        except BuildFailed as failure:
            raise BuildFailed(f"{redact(str(failure))}\n{advice(self._target)}") from None
        remove(self._folder / "source")
        compiled = _without_secrets(compiled, self._folder / "tree", self._settings)
        errors = {name: gist(why) for name, why in compiled.complaints.items()}
        self._notes += [f"{name}{NOT_BUILT}{why}" for name, why in errors.items()]
        layout = HeaderLayout(self._folder / "tree", self._index)
        symbols = self._compiler.symbols([*compiled.units, *self._drivers_among_tests(layout, compiled)])
        symbols = with_inline_bodies(symbols, self._compiler, layout, self._index)
        sources = {name for name in errors if name.endswith(tree.SOURCES + tree.HEADERS)}
        manifest = Manifest(
            system=compiled.system.name,
            prepare=compiled.system.script,
            library=tuple(unit for unit, names in symbols.items() if not names.defined & {"main", DRIVER_ENTRY}),
            link_flags=(*link_flags(self._settings), *system_libraries(compiled.libraries, layout)),
            sanitizers=self._settings.sanitizers,
            harnesses=(),
            notes=(),
            failures={name: why for name, why in errors.items() if name in sources},
            failed_systems={name: why for name, why in errors.items() if name not in sources},
            guessed={name: redact(gist(why)) for name, why in compiled.guessed.items()},
            own=compiled.own,
            left_out=compiled.left_out,
        )
        return Library(compiled, layout, symbols, manifest)

    def _snapshot(self) -> None:
        """Copy the source for the jobs, so that edits during a long audit cannot disturb them."""
        source, copy = self._target.source, self._folder / "source"
        if not any(path.endswith(tree.SOURCES + tree.HEADERS) for path, _ in tree.walk(source)):
            raise CannotRun(f"{source} holds no C or C++ source, so there is nothing to build.")
        snapshot.copy_without_secrets(source, copy, checkpoint=self._sandbox.raise_if_cancelled)
        # A build command that a model wrote gets no more than a testcase would.
        if self._settings.build != load_settings(self._target, learned=False).build:
            snapshot.withdraw_code(copy)
            snapshot.withdraw_data(copy)
        shutil.copytree(Path(__file__).parent.parent / "runtime", self._folder / "runtime")
        (self._folder / "drivers").mkdir()

    def _drivers_among_tests(self, layout: HeaderLayout, compiled: Compiled) -> Iterator[CompileUnit]:
        built = {unit.file for unit in compiled.units}
        paths = {function.file for function in self._index.definitions(DRIVER_ENTRY)} & set(layout.files)
        units = [
            with_user_flags(layout.unit(path, compiled.units), self._settings)
            for path in sorted(paths)
            if path.endswith(tree.SOURCES) and TREE + path not in built and not self._settings.excludes(path)
        ]
        for unit, complaint in in_parallel(lambda unit: compile_or_repair(self._compiler, unit), units):
            if complaint:
                self._notes.append(f"{unit.source}{NOT_BUILT}{gist(complaint)}")
            else:
                yield unit

    def _own_harnesses(
        self, symbols: dict[CompileUnit, Symbols], layout: HeaderLayout, changed: Collection[Function]
    ) -> list[NativeHarness]:
        drivers, programs = [], []
        for unit, names in symbols.items():
            path = Path(unit.file)
            name = path.parent.name if path.stem == "main" and path.parent.name not in ("tree", "src") else path.stem
            if DRIVER_ENTRY in names.defined:
                drivers.append(NativeHarness(name, DRIVER_ENTRY, Origin.TREE, unit))
            elif "main" in names.defined and not tree.is_vendored(unit.file):
                takes_file = _uses_arguments(layout.text(unit.source))
                arguments = (name, "input") if takes_file else (name,)
                program = NativeHarness(name, "main", Origin.PROGRAM, unit, arguments)
                # In a small tree, a program may well read its input in another file.
                if takes_file or names.needed & _READS_STDIN or len(symbols) < _SMALL_TREE_UNITS or self._settings.run:
                    programs.append(program)
                else:
                    self._drop(program, "it seems to read no input")
        if self._settings.run:
            return [self._chosen_program(programs), *drivers]
        changed_files = {TREE + function.file for function in changed}
        programs.sort(key=lambda program: program.unit.file not in changed_files)
        for program in programs[_MOST_PROGRAMS:]:
            self._drop(program, f"only {_MOST_PROGRAMS} programs of a tree are fuzzed")
        return [*programs[:_MOST_PROGRAMS], *drivers]

    def _drop(self, harness: NativeHarness, why: str) -> None:
        self._notes.append(f"The harness {harness.name} was dropped: {why}")
        self._dropped.append(Dropped(harness, why))

    def _chosen_program(self, programs: Sequence[NativeHarness]) -> NativeHarness:
        command, *words = self._settings.run
        name = os.path.basename(command)
        named = [program for program in programs if program.name == name]
        if not named and self._target.name.lower().startswith(name.lower()):
            # A tree's main.c usually becomes the program that the tree is named after.
            named = [program for program in programs if program.name == "main"]
        if len(named or programs) != 1:
            names = ", ".join(program.name for program in programs) or "none"
            raise UsageError(
                f"`run` in {self._target.settings_file} must start with one of the tree's programs: {names}."
            )
        arguments = (name, *(word.replace("{}", "input") for word in words))
        return (named or programs)[0]._replace(arguments=arguments)

    def _usable(self, manifest: Manifest, candidates: list[NativeHarness]) -> list[NativeHarness]:
        linker = Linker(Build(self._folder, manifest), Variant.EXACT, self._sandbox)
        failures = linker.prepare(candidates)
        groups: dict[str, list[NativeHarness]] = {}
        for harness in candidates:
            if harness not in failures:
                groups.setdefault(harness.binary, []).append(harness)
        for group, complaint in zip(groups.values(), in_parallel(linker.link, groups.values()), strict=True):
            if complaint:
                complaints = in_parallel(lambda one: linker.link([one]), group) if group[1:] else [complaint]
                failures |= {harness: why for harness, why in zip(group, complaints, strict=True) if why}
                if rest := [harness for harness in group if harness not in failures]:
                    linker.link(rest)
        linked = [harness for harness in candidates if harness not in failures]
        build = Build(self._folder, manifest._replace(harnesses=tuple(linked)))
        # A program that needs other arguments is not worth keeping, unless it is all that there is.
        programs_are_optional = not self._settings.run and any(one.origin is Origin.RULE for one in linked)
        screened = [one for one in linked if programs_are_optional or one.origin is not Origin.PROGRAM]
        failures |= screen(build, screened, self._sandbox)
        for harness, why in failures.items():
            self._drop(harness, gist(why))
        return [harness for harness in candidates if harness not in failures]


def _uses_arguments(source: str) -> bool:
    declared = re.search(r"main\s*\([^(),]+,[^(),]*?(\w+)\s*(?:\[\s*\]\s*)?[,)]", source)
    mentions = re.findall(rf"(?<!\(void\))(?<!\(void\) )\b{declared[1] if declared else 'argv'}\b", source)
    return len(mentions) > 1


def _with_unique_names(harnesses: Sequence[NativeHarness]) -> list[NativeHarness]:
    named: dict[str, NativeHarness] = {}
    for harness in harnesses:
        name = re.sub(r"[^\w.-]", "_", harness.name, flags=re.ASCII).lstrip(".-") or "program"
        while name in named:
            name += "_"
        named[name] = harness._replace(name=name)
    return list(named.values())


def _without_secrets(compiled: Compiled, built_tree: Path, settings: TargetSettings) -> Compiled:
    """Delete from the built copy the files that may hold secrets, and redact secrets from the compiler's errors.

    Those files were there only because the tree's own build might need them.
    """
    flags = {*settings.flags, *(flag for unit in compiled.units for flag in unit.flags)}
    snapshot.withdraw_data(built_tree, flags, is_code=lambda path: path.endswith(tree.C_FAMILY))
    if not compiled.complaints:
        return compiled
    values = secret_values.in_flags(flags, built_tree)
    # A compiler prints a file's name as it is, and a line break in it would start a line of the message.
    complaints = {name: why.replace(name, harmless(name)) for name, why in compiled.complaints.items()}
    return compiled._replace(complaints={name: redact(why, values) for name, why in complaints.items()})
