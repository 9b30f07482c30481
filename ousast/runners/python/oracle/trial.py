"""Runs a Python testcase, and tells the target's own source files apart from its dependencies and all other files."""

from __future__ import annotations

import os
import sys

_DEPENDENCIES = ("/site-packages/", "/dist-packages/")


class Testcase:
    def __init__(self, tree: str, path: str, source: bytes) -> None:
        self.tree = tree
        self.path = path
        self.source = source

    def owns(self, file: str) -> bool:
        """Return whether the file is the target's own code."""
        return file.startswith(self.tree) and not any(part in file[len(self.tree) - 1 :] for part in _DEPENDENCIES)

    def run(self) -> None:
        script = type(sys)("__main__")
        script.__file__ = self.path
        sys.modules["__main__"] = script
        exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(script))


def enter(tree: str) -> str:
    """Make the tree's packages importable, ahead of any installed copy, and return the prefix of its files' paths."""
    root = os.path.abspath(tree)
    folders = [os.path.join(root, name) for name in ("src", "lib")]
    sys.path[:1] = [root, *(one for one in folders if os.path.isdir(one) and not os.path.exists(f"{one}/__init__.py"))]
    return root + os.sep
