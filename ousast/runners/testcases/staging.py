"""Builds the copy of the tree that testcases run against. It is rebuilt only after a change, and holds no secrets."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ousast.errors import BuildFailed
from ousast.runners.build_folders import prune
from ousast.runners.measured import Measured
from ousast.runners.oracles.launcher import LinesRun
from ousast.runners.registry import is_left_out
from ousast.runners.testcases import advice
from ousast.runners.testcases.language import Language
from ousast.sandbox.job import Limits
from ousast.sandbox.local import Sandbox, remove
from ousast.source import access, tree
from ousast.source.facts import Function
from ousast.source.privacy.secrets import redact
from ousast.source.privacy.snapshot import copy_without_secrets, withdraw_code, withdraw_data
from ousast.source.repository.ignoring import Ignored
from ousast.storage import digest, locked, write_atomically
from ousast.text import Say

BUILD_LIMITS = Limits(seconds=1800, memory_mb=8192, processes=512, disk_mb=8192)


class StagedTree(NamedTuple):
    """A built copy of the tree, with a log of the lines that have run in it."""

    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def inputs(self) -> dict[str, Path]:
        return {"tree": self.tree, "built": self.folder / "built"}

    def log_lines(self, reached: LinesRun, code: LinesRun | None = None) -> None:
        """Record that the lines in `reached` ran.

        `code` has all lines that can run, if the coverage tool reports them.
        """
        if reached or code:
            text = json.dumps([reached, code or {}], sort_keys=True)
            write_atomically(self.folder / "lines" / f"{digest(text)}.json", text)

    def lines_run(self, language: Language, functions: Callable[[], Iterable[Function]]) -> Measured:
        """Return the line coverage recorded so far.

        Only lines in functions count, and files with no record are left out.
        """
        entries = [json.loads(path.read_text()) for path in self.folder.glob("lines/*.json")]
        reached, code = (united(entry[part] for entry in entries) for part in (0, 1))

        @cache
        def in_functions() -> LinesRun:
            return united({one.file: range(one.first_line, one.last_line + 1)} for one in functions())

        def runnable(file: str) -> set[int]:
            return set(code[file] if file in code else in_functions().get(file, ()))

        files = {
            file: language.lines_of(
                access.own_lines(self.tree, file), set(reached.get(file, ())), partial(runnable, file)
            )
            for file in {*reached, *code}
        }
        return {file: lines for file, lines in files.items() if lines.code}


def united(parts: Iterable[LinesRun]) -> LinesRun:
    files: dict[str, set[int]] = defaultdict(set)
    for part in parts:
        for file, lines in part.items():
            files[file].update(lines)
    return {file: sorted(lines) for file, lines in files.items()}


@contextmanager
def staged(language: Language, sandbox: Sandbox, say: Say) -> Iterator[StagedTree]:
    """Yield a build of the target's current source, making it if needed. It cannot be deleted while the block runs."""
    target, toolchain = language.target, language.toolchain
    home = target.folder / "runners" / language.name
    stamps = (str(os.stat(path).st_mtime_ns) for paths in toolchain for path in paths if os.path.exists(path))
    content = tree.content_key(target.source, home / "hashes.json", is_left_out)
    key = digest(content, Ignored(target.source).key(), repr((language.scripts, toolchain)), *stamps)
    stage = StagedTree(home / key[:16])
    with locked(stage.folder.with_suffix(".in-use"), shared=True):
        if not stage.tree.exists():
            with locked(home / "building.lock"):
                if not stage.tree.exists():
                    say(f"Preparing {target.name} for the {language.name} runner")
                    _build(language, sandbox, stage)
                    prune(home)
        yield stage


def copy_tree(source: Path, destination: Path) -> None:
    copy_without_secrets(source, destination, is_left_out)


def _build(language: Language, sandbox: Sandbox, stage: StagedTree) -> None:
    remove(stage.folder)
    copy_tree(language.target.source, copy := stage.folder / "source")
    withdraw_code(copy)  # This comes before the build, which would compile the secrets into what it leaves.
    script = f"mkdir built && cp -R source/. tree && chmod -R u+w tree || exit\n{language.scripts.build}"
    earlier = next(stage.folder.parent.glob("*/built"), None)
    inputs = {"source": copy} | ({"earlier": earlier} if earlier else {})
    with sandbox.run(language.job(script, inputs, {}, BUILD_LIMITS)) as result:
        remove(copy)
        if not (result.ok and result.keep("built", stage.folder / "built") and result.keep("tree", copy)):
            complaint = f"The {language.name} build failed:\n{redact(result.complaint)}"
            if re.search(language.rules.missing_at_build, result.output):
                complaint += f"\nA dependency seems to be missing. {advice.for_a_dependency(language.settings.file)}"
            raise BuildFailed(complaint)
    withdraw_data(copy)
    copy.rename(stage.tree)  # This comes last, since it is the sign that the build is done.
