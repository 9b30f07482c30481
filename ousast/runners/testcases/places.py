"""Says whether a frame is in the target, the testcase or a dependency, and reads the source around it."""

import os
import re
from functools import cache, cached_property
from pathlib import Path

from ousast.runners.crash import DRIVERS, TREE, Frame
from ousast.runners.testcases.language import Language
from ousast.source import access, tree

_DEPENDENCY = r"(^|/)(vendor|dependencies)/"
_RUNTIME = r"^(<|ousast_launcher/)"
_COMMENT = ("//", "/*", "*", "#", "@")


class Places:
    def __init__(self, root: Path, language: Language) -> None:
        self._root = root
        self._testcase = language.scripts.testcase
        self._rules = language.rules
        self.lines = cache(lambda file: access.own_lines(root, file))

    def own(self, frame: Frame, job_folder: str) -> Frame | None:
        """Return the frame with a path that shows whose code it is in, or None if it is in the language's runtime."""
        path = os.path.normpath(frame.path)
        for prefix, short in ((f"{self._root}/", TREE), (f"{job_folder}/", "")):
            path = short + path.removeprefix(prefix) if path.startswith(prefix) else path
        is_in_tree = path.startswith(TREE) or (self._root / path.lstrip("/")).is_file()
        if Path(path).stem == Path(self._testcase).stem and not is_in_tree:
            return frame._replace(path=DRIVERS + self._testcase)
        if re.search(self._rules.test_paths, path):
            return frame._replace(path=DRIVERS + path)
        if re.search(f"{_DEPENDENCY}|{self._rules.dependency_paths}", path.removeprefix(TREE)):
            return frame._replace(path=path.removeprefix(TREE))
        file = self._by_path_ending.get(path) if re.search(self._rules.partial_paths, path) else path.removeprefix(TREE)
        if file and not file.startswith(("/", "<")) and 0 < frame.line <= len(self.lines(file)):
            return frame._replace(path=TREE + file)
        return (
            None
            if re.search(f"{_RUNTIME}|{self._rules.runtime_paths}", path)
            else frame._replace(path=path.removeprefix(TREE))
        )

    def statement(self, frame: Frame) -> str:
        return " ".join("".join(self.lines(frame.file)[frame.line - 1 : frame.line]).split())

    def head(self, frame: Frame) -> str:
        """Return the line that defines the frame's function."""
        start = self._definition(frame)
        return "" if start is None else self.lines(frame.file)[start]

    def documentation(self, frame: Frame) -> str:
        """Return the comment above the frame's function, and its docstring."""
        lines, start = self.lines(frame.file), self._definition(frame)
        if start is None:
            return ""
        first = start
        while first and lines[first - 1].lstrip().startswith(_COMMENT):
            first -= 1
        docstring = re.search(r'(?s):\s*\n\s*r?"""(.*?)"""', "\n".join(lines[start : frame.line]))
        return "\n".join([*lines[first:start], docstring[1] if docstring else ""])

    def _definition(self, frame: Frame) -> int | None:
        name = re.escape(re.sub(r"(\.func\d+|\.\d+)+$", "", frame.function).rpartition(".")[2])
        keyword = r"\b(def|fn|function|func(\s*\(.*?\))?|(public|protected|private|static)\b[^=(]*)"
        pattern = re.compile(rf"{keyword}\s+{name}\b|^\s*(async )?{name}\(.*\{{\s*$")
        lines = self.lines(frame.file)[: frame.line]
        return next((at for at in reversed(range(len(lines))) if pattern.search(lines[at][:300])), None)

    @cached_property
    def _by_path_ending(self) -> dict[str, str]:
        """The files under each ending of their paths, since a Java frame names only a package and a file."""
        files = [path.split("/") for path, _ in tree.walk(self._root) if re.search(self._rules.partial_paths, path)]
        return {"/".join(parts[start:]): "/".join(parts) for parts in files for start in range(len(parts))}
