"""Fetches a tree's declared dependencies. This has the network, so nothing of the tree or of a package may run.

Each tool starts in a folder of ours and is told only names and versions. Its registry is the user's own setting.
"""

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from json import dumps
from pathlib import Path

from ousast.errors import CannotRun
from ousast.runners.testcases import declared
from ousast.runners.testcases.setup import installed
from ousast.runners.testcases.staging import copy_tree
from ousast.runners.testcases.toolchains import real_program, toolchain_of
from ousast.sandbox.local import remove
from ousast.settings.target import Language
from ousast.source import access, tree
from ousast.storage import locked
from ousast.workspace import Target

_FETCHED = "fetched"


def install(target: Target, language: Language) -> list[str]:
    """What there is to say about it. The earlier environment stays until the new one is whole."""
    if language not in _INSTALLERS:
        return [f"nothing is fetched. Name a folder of jars as `environment` under [runner] in {target.settings_file}."]
    destination = installed(target, language)
    draft = destination.with_name("draft")
    with locked(destination.with_name("installing.lock")):
        remove(draft)
        draft.mkdir()
        try:
            passed_over = _INSTALLERS[language](target.source, draft)
            remove(destination)
            if has_any := (draft / _FETCHED).exists():
                (draft / _FETCHED).rename(destination)
        finally:
            remove(draft)
    said = f"installed in {destination}" if has_any else "there is nothing to fetch"
    return [said, *(f"passed over, since it is not a name and a version: {one}" for one in passed_over)]


def _python(source: Path, draft: Path) -> Sequence[str]:
    wanted, passed_over = declared.python_requirements(source)
    if wanted:
        _call([os.path.realpath(sys.executable), "-I", "-m", "venv", "--without-pip", _FETCHED], draft)
        # With --target the new environment's interpreter never starts, and so reads no package's .pth file.
        packages = sysconfig.get_path("purelib", "venv", {"base": str(draft / _FETCHED)})
        pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        _call([*pip, "--only-binary", ":all:", "--target", packages, "--", *wanted], draft)
    return passed_over


def _node(source: Path, draft: Path) -> Sequence[str]:
    wanted, passed_over = declared.node_dependencies(source)
    if wanted:
        (draft / "package.json").write_text(dumps({"private": True, "dependencies": wanted}))
        # npm prepares a dependency that comes from git by running its scripts, whatever it is told.
        options = ["--ignore-scripts", "--git=false", "--no-audit", "--no-fund", "--no-bin-links", "--prefix=."]
        _call([real_program("npm"), "install", *options], draft)
        (draft / "node_modules").rename(draft / _FETCHED)
    return passed_over


def _go(source: Path, draft: Path) -> Sequence[str]:
    for path, _ in tree.walk(source):
        if os.path.basename(path) in ("go.mod", "go.sum"):
            (draft / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / "tree" / path).write_bytes(access.load_for_parsing(source, path))
    if (draft / "tree/go.mod").exists():
        env = {"GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local", "GOWORK": "off", "GOVCS": "*:off"}
        go = toolchain_of(Language.GO).programs[0]
        _call([go, "mod", "download"], draft / "tree", GOMODCACHE=str(draft / _FETCHED), **env)
    return []


def _rust(source: Path, draft: Path) -> Sequence[str]:
    if not (source / "Cargo.toml").exists():
        return []
    copy_tree(source, draft / "tree")
    for path, entry in tree.walk(draft / "tree"):
        if entry.is_symlink():
            os.unlink(entry)  # Cargo would write its lock file through one.
        elif entry.name in ("Cargo.toml", "Cargo.lock") and declared.names_a_source(Path(entry)):
            raise CannotRun(f"{path} names a source of its own. Run `cargo vendor` yourself and name its folder.")
    cargo, rustc, *_ = toolchain_of(Language.RUST).programs
    # Cargo reads its configuration from the working directory upwards, so the copy's is not seen.
    options = ["--quiet", "--respect-source-config", "--manifest-path", "tree/Cargo.toml"]
    _call([cargo, "vendor", *options, _FETCHED], draft, RUSTC=rustc)
    return []


def _call(command: Sequence[str], folder: Path, **env: str) -> None:
    done = subprocess.run(command, cwd=folder, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = "\n".join(done.stderr.decode(errors="replace").strip().splitlines()[-8:])
        raise CannotRun(f"The dependencies could not be fetched:\n{re.sub(r'//[^/ ]*@', '//', said)}")


_INSTALLERS: dict[Language, Callable[[Path, Path], Sequence[str]]] = {
    Language.PYTHON: _python,
    Language.NODE: _node,
    Language.GO: _go,
    Language.RUST: _rust,
}
