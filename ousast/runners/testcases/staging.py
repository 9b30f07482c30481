"""The copy of a tree that testcases see: built once for each content, and without secrets or ignored files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ousast.errors import BuildFailed
from ousast.runners.native.build.cache import Say, prune
from ousast.runners.testcases import advice
from ousast.runners.testcases.detection import is_left_out
from ousast.runners.testcases.setup import RunnerSetup
from ousast.sandbox.job import Limits
from ousast.sandbox.local import Sandbox, remove
from ousast.source import tree
from ousast.source.ignoring import Ignored
from ousast.source.redaction import redact
from ousast.source.snapshot import copy_without_secrets, withdraw_code, withdraw_data
from ousast.storage import digest, locked
from ousast.workspace import Target

BUILD_LIMITS = Limits(seconds=1800, memory_mb=8192, processes=512, disk_mb=8192)


class StagedTree(NamedTuple):
    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def inputs(self) -> dict[str, Path]:
        return {"tree": self.tree, "built": self.folder / "built"}


@contextmanager
def staged(target: Target, setup: RunnerSetup, sandbox: Sandbox, say: Say) -> Iterator[StagedTree]:
    """The target as it is now. It is kept for as long as the block runs."""
    home = target.folder / "runners" / setup.language
    stamps = (str(os.stat(path).st_mtime_ns) for paths in setup.toolchain for path in paths if os.path.exists(path))
    content = tree.content_key(target.source, home / "hashes.json", is_left_out)
    stage = StagedTree(home / digest(content, Ignored(target.source).key(), repr(setup), *stamps)[:16])
    with locked(stage.folder.with_suffix(".in-use"), shared=True):
        if not stage.tree.exists():
            with locked(home / "building.lock"):
                if not stage.tree.exists():
                    say(f"Preparing {target.name} for the {setup.language} runner")
                    _build(target, setup, sandbox, stage)
                    prune(home)
        yield stage


def copy_tree(source: Path, destination: Path) -> None:
    copy_without_secrets(source, destination, is_left_out)


def _build(target: Target, setup: RunnerSetup, sandbox: Sandbox, stage: StagedTree) -> None:
    remove(stage.folder)
    copy_tree(target.source, copy := stage.folder / "source")
    withdraw_code(copy)  # Before the build, which would compile the secrets into what it leaves.
    script = f"mkdir built && cp -R source/. tree && chmod -R u+w tree || exit\n{setup.scripts.build}"
    earlier = next(stage.folder.parent.glob("*/built"), None)
    inputs = {"source": copy} | ({"earlier": earlier} if earlier else {})
    with sandbox.run(setup.job(script, inputs, {}, BUILD_LIMITS)) as result:
        remove(copy)
        if not (result.ok and result.keep("built", stage.folder / "built") and result.keep("tree", copy)):
            complaint = f"The {setup.language} build failed:\n{redact(result.complaint)}"
            if re.search(advice.LACKS_A_DEPENDENCY, result.output):
                complaint += f"\nA dependency seems to be missing. {advice.for_a_dependency(target.settings_file)}"
            raise BuildFailed(complaint)
    withdraw_data(copy)
    copy.rename(stage.tree)  # Last, since it is the sign that the build is done.
