"""Finds the files of the tree that an import names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.rules import rules_of

_FOLDER_FILE = re.compile(r"(^|/)(__init__|index|mod)$")
_FROM_THE_ROOT = re.compile(r"^([@~#]|crate|super|self)/")


class ImportLayout:
    def __init__(self, files: Iterable[str]) -> None:
        self._files = dict.fromkeys(files)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._by_last_name: dict[str, list[str]] = defaultdict(list)
        self._keys_ending = cache(self._find_keys)
        for file in self._files:
            self._by_key[self.key(file)].append(file)
        for key in self._by_key:
            self._by_last_name[os.path.basename(key)].append(key)

    @staticmethod
    def key(file: str) -> str:
        """Return the path by which a file is imported: `a/b` for both `a/b.py` and `a/b/__init__.py`."""
        language = language_of(file)
        if language and rules_of(language).scope == "folder":
            return os.path.dirname(file)
        return _FOLDER_FILE.sub("", os.path.splitext(file)[0] if language else file)

    def files(self, importer: str, module: str, inner: Sequence[str]) -> list[str]:
        """Return the files that the file `importer` gets by importing `module`.

        `inner` holds the names after the module's, such as `b` in `from a import b`. They may be submodules.
        """
        rules = rules_of(language_of(importer) or "")
        path = module if rules["path_import"].match(module) else _dotted_to_path(module)
        for length in range(len(inner), -1, -1):
            whole = "/".join([path, *inner[:length]])
            if keys := self._keys(importer, whole):
                return [file for key in keys for file in self._by_key[key]]
        return []

    def _keys(self, importer: str, path: str) -> list[str]:
        if path.startswith("."):
            joined = os.path.normpath(os.path.join(os.path.dirname(importer), path))
            keys = (joined, self.key(joined), "" if joined == "." else joined)
            return [key for key in keys if key in self._by_key][:1]
        rules = rules_of(language_of(importer) or "")
        if rules["package_import"].fullmatch(path):
            return []
        return self._keys_ending(_FROM_THE_ROOT.sub("", path))

    def _find_keys(self, path: str) -> list[str]:
        return [key for key in self._by_last_name.get(os.path.basename(path), []) if self._fits(key, path)]

    def _fits(self, key: str, path: str) -> bool:
        """Return whether importing `path` gives the tree's module `key`. `import json` does not give `app/json.py`."""
        if f"/{key}".endswith(f"/{path}"):
            return f"{key.removesuffix(path)}__init__.py" not in self._files
        return path.lower().endswith(f"/{key.lower()}")


def _dotted_to_path(module: str) -> str:
    name = module.lstrip(".")
    dots = len(module) - len(name)
    start = "./" + "../" * (dots - 1) if dots else ""
    return start + re.sub(r"\.|::|\\", "/", name)
