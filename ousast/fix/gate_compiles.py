"""The gate `compiles`: builds the patched tree, so that later checks can run inputs on it. It stores no findings."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ousast.errors import BuildFailed, CannotRun
from ousast.fix import patch
from ousast.fix.checks import Refuted, Unchecked
from ousast.fix.patch import FileChanges
from ousast.runners.crash import TREE
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.compiler import Compiler
from ousast.runners.native.build.manifest import Build, CompileUnit, Variant
from ousast.runners.native.runner import NativeRunner
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runners.testcases.staging import BUILD_LIMITS, staged
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.source import tree
from ousast.workspace import Target


def with_edited_drivers(before: NativeRunner, edit: Callable[[Build], None], folder: Path) -> NativeRunner:
    """Copy the build, let `edit` change its drivers, and return a runner for it.

    If they fail to build, return `before`.
    """
    build = _copied(before.build, folder)
    edit(build)
    _keep_objects(before, build, build.manifest.library)
    try:
        return _linked(before, build)
    except CannotRun:
        return before


def rebuilt(before: NativeRunner, changes: FileChanges, folder: Path) -> NativeRunner:
    """Build the patched C or C++.

    The old build's drivers and compiler commands are used, so a patch cannot alter them.
    """
    manifest = before.build.manifest
    library = _library(manifest.library, changes)
    build = _copied(before.build, folder)._replace(manifest=manifest._replace(library=library))
    patch.write(changes, build.tree)
    _keep_objects(before, build, untouched(build, changes))
    if complaint := next(filter(None, in_parallel(_compiler(build, before.sandbox).compile, library)), None):
        raise Refuted(complaint)
    try:
        return _linked(before, build)
    except CannotRun as error:
        raise Refuted(str(error)) from error


def restaged(before: TestcaseRunner, copy: Target, held: ExitStack) -> TestcaseRunner:
    """Build the patched copy with the scripts and the dependencies of the old tree."""
    language = before.language.on(copy)
    try:
        stage = held.enter_context(staged(language, before.sandbox, lambda _: None))
        return TestcaseRunner(language, stage, before.sandbox)
    except BuildFailed as error:
        raise Refuted(str(error)) from error


def check_syntax(after: TestcaseRunner, changes: FileChanges) -> None:
    """Refute the patch if a changed file does not parse. Raise Unchecked if nothing builds or parses the files."""
    language, parser = after.language, after.language.syntax_check
    paths = [path for path, change in changes.items() if parser and language.covers(path) and change.new is not None]
    for path in paths:
        job = language.job(f'{parser} "$FILE"', after.stage.inputs, {}, BUILD_LIMITS)
        with after.sandbox.run(job._replace(env={"FILE": TREE + path})) as result:
            if not result.ok:
                raise Refuted(f"{path} does not parse:\n{result.complaint}")
    if not (paths or language.scripts.compile or after.settings.runner.build):
        raise Unchecked(f"Nothing builds or parses these files. Set `build` under [runner] in {after.settings.file}.")


def _copied(build: Build, folder: Path) -> Build:
    for part in ("tree", "drivers", "runtime"):
        shutil.copytree(build.folder / part, folder / part, symlinks=True)
    return build._replace(folder=folder)


def _compiler(build: Build, sandbox: Sandbox, variant: Variant = Variant.EXACT) -> Compiler:
    return Compiler(build.folder, variant, build.manifest.sanitizers, sandbox)


def _keep_objects(before: NativeRunner, build: Build, units: Sequence[CompileUnit]) -> None:
    for variant in Variant:
        old, new = (_compiler(side, before.sandbox, variant) for side in (before.build, build))
        new.objects.mkdir(parents=True)
        for name in map(old.object_name, units):
            with suppress(FileNotFoundError):  # A missing object is compiled again.
                shutil.copy(old.objects / name, new.objects / name)


def untouched(build: Build, changes: FileChanges) -> list[CompileUnit]:
    """Return the compile units whose object files can be reused after the patch.

    Return none unless every changed file is a source file that is compiled by itself and that no other file includes.
    """
    library, changed = build.manifest.library, {TREE + path for path in changes}
    if not changed <= {unit.file for unit in library if unit.file.endswith(tree.SOURCES)}:
        return []
    names = "|".join(re.escape(os.path.basename(path)) for path in changes)
    # Any file may be included. Its name then appears in an #include, or in a macro or a flag that leads to one.
    directive = re.compile(os.fsencode(rf"#[ \t]*(?:include|import|embed|define)(?:.*\\\r?\n)*.*\b({names})\b"))
    for _, entry in tree.walk(build.tree):
        if entry.is_symlink():
            if re.search(names, os.readlink(entry)):
                return []
        elif directive.search(Path(entry).read_bytes()):
            return []
    if any(re.search(names, flag) for unit in library for flag in unit.flags):
        return []
    return [unit for unit in library if unit.file not in changed]


def _linked(before: NativeRunner, build: Build) -> NativeRunner:
    for harness in before.harnesses:
        binary(build, harness, Variant.EXACT, before.sandbox)
    return NativeRunner(before.target, build, before.settings, before.sandbox, before.harnesses)


def _library(units: Sequence[CompileUnit], changes: FileChanges) -> tuple[CompileUnit, ...]:
    """Return the library's compile units after the patch. A new source file gets the flags of the first old unit."""
    gone = {TREE + path for path, change in changes.items() if change.new is None}
    added = [TREE + path for path, change in changes.items() if change.old is None and path.endswith(tree.SOURCES)]
    flags = units[0].flags if units else ()
    return (*(unit for unit in units if unit.file not in gone), *(CompileUnit(file, flags) for file in added))
