"""A private copy of a staged tree, in which one line lies further down than any testcase can expect."""

import codecs
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ousast.errors import BuildFailed
from ousast.runners.testcases.setup import RunnerSetup
from ousast.runners.testcases.staging import BUILD_LIMITS, StagedTree
from ousast.sandbox.local import Sandbox, remove

_COPY = "cp -R source/. tree && cp -Rp earlier/. built && chmod -R u+w tree built || exit"


@contextmanager
def with_line_moved(
    setup: RunnerSetup, stage: StagedTree, sandbox: Sandbox, file: str, line: int, by: int
) -> Iterator[StagedTree]:
    """The copy has `by` empty lines above that one. It raises BuildFailed if it cannot be built again."""
    copy = StagedTree(stage.folder / "moved" / os.urandom(8).hex())
    edited = (stage.tree / file).resolve()

    def duplicate(source: str, destination: str) -> None:
        if source == str(edited):
            Path(destination).write_bytes(_moved(edited.read_bytes(), line, by))
            return
        try:
            os.link(source, destination)
        except OSError:  # Not every file system has hard links.
            shutil.copy2(source, destination)

    try:
        for name, folder in stage.inputs.items():
            shutil.copytree(folder.resolve(), copy.inputs[name], symlinks=True, copy_function=duplicate)
        needs_build = setup.scripts.rebuild and not file.endswith(".py")
        yield _rebuilt(setup, copy, sandbox) if needs_build else copy
    finally:
        remove(copy.folder)


def _rebuilt(setup: RunnerSetup, copy: StagedTree, sandbox: Sandbox) -> StagedTree:
    built, inputs = StagedTree(copy.folder / "again"), {"source": copy.tree, "earlier": copy.inputs["built"]}
    with sandbox.run(setup.job(f"{_COPY}\n{setup.scripts.rebuild}", inputs, {}, BUILD_LIMITS)) as result:
        if not (result.ok and all(result.keep(name, folder) for name, folder in built.inputs.items())):
            raise BuildFailed(result.complaint)
    return built


def _moved(source: bytes, line: int, by: int) -> bytes:
    mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = source.removeprefix(mark).splitlines(keepends=True)
    above = min(line - 1, len(lines))
    while above and lines[above - 1].rstrip(b"\r\n").endswith(b"\\"):
        above -= 1  # An empty line would cut a continued one short.
    ending = b"\r" if above and lines[above - 1].endswith(b"\r") else b"\n"
    return b"".join([mark, *lines[:above], ending * by, *lines[above:]])
