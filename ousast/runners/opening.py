"""Builds a target for a runner that is known by name. Only that runner's code is imported."""

from collections.abc import Collection
from contextlib import AbstractContextManager

from ousast.runners.harness import NATIVE
from ousast.runners.runner import Runner
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetSettings
from ousast.source.facts import Function
from ousast.text import Say
from ousast.workspace import Target


def open_runner(
    name: str, target: Target, settings: TargetSettings, sandbox: Sandbox, say: Say, changed: Collection[Function] = ()
) -> AbstractContextManager[Runner]:
    """The build is kept for as long as the block runs. In C and C++, `changed` functions get drivers of their own."""
    if name == NATIVE:
        from ousast.runners.native.runner import open_native

        return open_native(target, settings, sandbox, say, changed)
    from ousast.runners.testcases.runner import open_language

    return open_language(name, target, settings, sandbox, say)
