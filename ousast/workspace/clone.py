"""Clones a target that is given as a git URL.

Cloning needs the network, so it runs outside the sandbox. It runs none of the tree's code.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun, UsageError
from ousast.storage import claimed_folder

CLONING = ".cloning-"
"""An unfinished clone is kept in a folder whose name starts with this prefix."""

_HOST = r"(?:\w[\w.-]+|\[[0-9a-fA-F:]+\])"
_URL = re.compile(
    rf"(?P<scheme>https|ssh|file)://(?:(?P<login>\w[^/]*)@)?(?P<place>(?:{_HOST}(?::\d+)?)?/[^?#]*)(?P<query>\?.*)?"
)
_SCP_LIKE = re.compile(rf"(?:\w[\w.-]*@)?{_HOST}:(?!:|-|//)[^@]+")
_COMMITS = 5000
_FETCHED = "refs/fetched"
_INERT = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.logAllRefUpdates=false", "maintenance.auto=false")
# Git sets these variables for its hooks. Inherited, they would make ousast's commands act on the caller's repository.
_REPOSITORY_VARIABLE = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|SHALLOW_FILE|.*OBJECT_DIR.*)")
# The user's filters, such as LFS, would act on what the tree's .gitattributes and .lfsconfig say.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}


class Remote(NamedTuple):
    given: str
    url: str
    """The URL without credentials, which is safe to store and to show."""
    secrets: tuple[str, ...] = ()
    patience_seconds: int = 3600

    @classmethod
    def parse(cls, given: str) -> "Remote":
        parts = _URL.fullmatch(given)
        if not (given.isprintable() and (parts or _SCP_LIKE.fullmatch(given))):
            # The message does not quote the target, since it may hold a password.
            raise UsageError(
                "The target is not a folder, a known name or a git URL. "
                "A URL starts with https://, ssh:// or file://, or reads user@host:path."
            )
        if not parts:
            return cls(given, given.rstrip("/"))
        user, _, password = (parts["login"] or "").partition(":")
        # Over https, a token often stands in the place of the user.
        public = f"{user}@" if user and parts["scheme"] == "ssh" else ""
        secrets = filter(None, (parts["query"], password, None if public else user))
        return cls(given, f"{parts['scheme']}://{public}{parts['place'].rstrip('/')}", tuple(secrets))

    @property
    def name(self) -> str:
        return re.split(r"[/:]", self.url.removesuffix(".git").rstrip("/"))[-1]

    def clone(self, folder: Path) -> None:
        """Clone the repository into `folder`. The folder appears only once the clone is complete."""
        print(f"Cloning {self.url}", file=sys.stderr)
        with claimed_folder(folder.parent.parent, CLONING) as draft:
            try:
                self._git(draft, _NO_SETTINGS, "init", "--quiet", "--template=")
                self.update(draft)
                folder.parent.mkdir(exist_ok=True)
                if not folder.exists():
                    draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def update(self, folder: Path) -> None:
        """Update the clone to the remote's default branch.

        The URL may hold a password, so git is not made to store it.
        """
        options = ("--quiet", f"--depth={_COMMITS}", "--no-recurse-submodules", "--no-write-fetch-head")
        self._git(folder, {}, "fetch", *options, "--", self.given, f"+HEAD:{_FETCHED}")
        self._git(folder, _NO_SETTINGS, "checkout", "--quiet", "--force", "--detach", _FETCHED)
        self._git(folder, _NO_SETTINGS, "clean", "--quiet", "-ffdx")

    def _git(self, folder: Path, settings: Mapping[str, str], *arguments: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if not _REPOSITORY_VARIABLE.fullmatch(name)}
        # Git runs inside the tree, where a relative entry of the PATH would find the tree's own programs.
        path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
        ours = {"PATH": path, "GIT_ALLOW_PROTOCOL": "https:ssh:file", "GIT_DIR": ".git", "GIT_WORK_TREE": "."}
        try:
            result = subprocess.run(
                ["git", "-C", folder, *(word for setting in _INERT for word in ("-c", setting)), *arguments],
                env={**inherited, **ours, **settings},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.patience_seconds,
            )
        except FileNotFoundError:
            raise CannotRun("A URL as the target needs `git`. Install it and try again.") from None
        except subprocess.TimeoutExpired:
            raise CannotRun(f"Git did not finish with {self.url} in {self.patience_seconds} seconds.") from None
        if result.returncode:
            complaint = result.stderr.decode(errors="replace").strip().replace(self.given, self.url)
            for secret in self.secrets:
                complaint = complaint.replace(secret, "***")
            raise CannotRun(f"Git could not get {self.url}:\n{complaint}")
