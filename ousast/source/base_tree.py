"""The files of the commit that `--since` compares the working tree with. Git only reads them, and runs no filter."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import git, tree
from ousast.source.ignoring import Ignored
from ousast.source.snapshot import copy_without_secrets
from ousast.storage import write_atomically
from ousast.workspace import Target


class BaseTree:
    def __init__(self, target: Target, sandbox: Sandbox, rev: str) -> None:
        if not (repository := target.repository):
            raise UsageError(f"{target.source} is not in a git repository, so nothing says what changed.")
        self._root, self._repository = target.source, repository
        self.commit = git.fork_point(repository, sandbox, git.commit(repository, sandbox, rev))
        self.blob_ids = self._blob_ids(sandbox, self.commit)
        self._at_head = self._blob_ids(sandbox, "HEAD")
        self._submodules = tuple(f"{path}/" for path in self._at_head if (self._root / path).is_dir())
        unmoved = (one for one in self._submodules if self.blob_ids.get(one[:-1]) == self._at_head[one[:-1]])
        self._unmoved_submodules = tuple(unmoved)
        self._ignored = Ignored(self._root)

    def differs(self, path: str) -> bool:
        """Return whether the working tree's file is not as the base has it. What git ignores is in no commit."""
        if f"{path}/".startswith(self._unmoved_submodules) or path in self._ignored:
            return False
        file = self._root / path
        try:
            content = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
        except OSError:
            return path.endswith("/") or path in self.blob_ids  # A folder that cannot be read may hold anything.
        forms = (content, content.replace(b"\r\n", b"\n"))  # Git may have converted the line ends.
        return path not in self.blob_ids or not any(git.is_blob(form, self.blob_ids[path]) for form in forms)

    def differing(self) -> list[str]:
        """Return the tracked files that were edited, added or deleted."""
        return sorted(filter(self.differs, self.blob_ids.keys() | self._at_head.keys()))

    def contents(self, paths: Collection[str], sandbox: Sandbox) -> dict[str, bytes]:
        blobs = git.blobs(self._repository, sandbox, sorted({self.blob_ids[path] for path in paths}))
        return {path: blobs[self.blob_ids[path]] for path in paths}

    def write(self, destination: Path, sandbox: Sandbox) -> None:
        """Write the tree as the base has it, with the untracked files that its build may need, such as a config.h."""
        copy_without_secrets(self._root, destination)
        for path, entry in tree.walk(destination):
            is_new_code = path.endswith(tree.SOURCES) and not (
                path.startswith(self._submodules) or path in self._ignored
            )
            if path not in self.blob_ids and (path in self._at_head or is_new_code):
                os.unlink(entry)
        edited = [path for path in self.differing() if path in self.blob_ids and f"{path}/" not in self._submodules]
        for path, content in self.contents(edited, sandbox).items():
            file = destination / path
            # Neither a link in the tree nor an odd name in the commit may lead a write out of the copy.
            if file.resolve() == destination.resolve() / path and ".." not in file.parts and not file.is_dir():
                with suppress(FileExistsError, NotADirectoryError):
                    write_atomically(file, content, executable=os.access(self._root / path, os.X_OK))

    def _blob_ids(self, sandbox: Sandbox, commit: str) -> dict[str, str]:
        folder = "".join(f"{name}/" for name in self._root.relative_to(self._repository).parts)
        ids = git.blob_ids(self._repository, sandbox, commit)
        return {path.removeprefix(folder): blob for path, blob in ids.items() if path.startswith(folder)}
