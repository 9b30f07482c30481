"""Opens the runner of a given name, which builds the target. Only that runner's code is imported."""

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
    """Return a context manager that builds the target and gives its runner. The build is kept until the block ends.

    In C and C++, extra drivers are generated to reach the functions in `changed`.
    """
    if name == NATIVE:
        from ousast.runners.native.runner import open_native

        return open_native(target, settings, sandbox, say, changed)
    from ousast.runners.testcases.runner import open_language

    return open_language(name, target, settings, sandbox, say)
