"""Unpacks the libraries that libraries.json pins into a folder outside the checkout.

Archives come through pip, npm and apt, from wherever those are set to look. No package's code is run.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.script import CHECKOUT
from ousast.errors import CannotRun, OusastError, UsageError
from ousast.settings.table import suggestion

_DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Library(NamedTuple):
    name: str
    role: str
    """buggy: has the known `crashes`. control: any finding is a false alarm. open, unseen: has no answer key.

    large, application, vulnerable: is only read and ranked, and has a manifest of its own.
    draw-N: belongs to that blind draw, in a manifest of its own.
    """
    library_version: str
    ecosystem: str
    package: str
    version: str
    sha256: str
    subdir: str
    crashes: Sequence[dict[str, str]]
    suite: str = ""
    only: Sequence[str] = ()
    remove: Sequence[str] = ()
    """Fuzz drivers and crashing inputs, which would give the answers away."""
    blank: Sequence[str] = ()
    """Removed files that the build still expects to find."""


def libraries(manifest: str = "libraries.json") -> dict[str, Library]:
    entries = json.loads(Path(__file__).with_name(manifest).read_text())
    return {entry["name"]: Library(**entry) for entry in entries}


def fetch(name: str, destination: Path) -> Path:
    """The library's source in `destination/name`. One that is already there is kept."""
    known = libraries() | libraries("large_trees.json") | libraries("applications.json")
    if name not in known:
        raise UsageError(f"No library is called `{name}`. {suggestion(name, known)}")
    return fetch_library(known[name], destination)


def fetch_library(library: Library, destination: Path) -> Path:
    folder = destination.resolve() / library.name
    if folder.is_relative_to(CHECKOUT):
        raise UsageError("Choose a folder outside the checkout: the libraries are not ours to commit.")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # On the same file system, so that the folder appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".fetching-", dir=folder.parent) as scratch:
            source = _unpack(_download(library, Path(scratch))) / library.subdir
            _trim(library, source)
            source.rename(folder)
    return folder


def _download(library: Library, scratch: Path) -> Path:
    complaint = ""
    try:
        {"pypi": _ask_pip, "npm": _ask_npm, "debian": _ask_apt}[library.ecosystem](library, scratch)
    except CannotRun as error:
        # apt also fails over a missing archive of Debian's own patches, which we do not want anyway.
        complaint = f" {error}"
    for file in filter(Path.is_file, scratch.iterdir()):
        if hashlib.sha256(file.read_bytes()).hexdigest() == library.sha256:
            return file
    raise CannotRun(f"No archive of {library.package} {library.version} has the pinned hash.{complaint}")


def _ask_pip(library: Library, scratch: Path) -> None:
    # No command of pip's fetches a source archive without running its build script, hence its internals.
    from pip._internal.commands.index import IndexCommand

    index = IndexCommand("index", "")
    settings = index.parse_args([])[0]
    with index._build_session(settings) as session:
        releases = index._build_package_finder(settings, session, ignore_requires_python=True)
        links = [
            release.link
            for release in releases.find_all_candidates(library.package)
            if str(release.version) == library.version and not release.link.is_wheel
        ]
        for number, link in enumerate(links):
            with session.get(link.url, headers={"Accept-Encoding": "identity"}, stream=True) as response:
                (scratch / f"archive-{number}").write_bytes(response.raw.read())


def _ask_npm(library: Library, scratch: Path) -> None:
    _run(scratch, "npm", "pack", "--ignore-scripts", f"{library.package}@{library.version}")


def _ask_apt(library: Library, scratch: Path) -> None:
    """Source lists are kept in `scratch`, so this needs no root and leaves the system's own alone."""
    listing = ("indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirrors = [uri for uri in _run(scratch, "apt-get", *listing).split() if uri.endswith("/debian/")]
    if not mirrors:
        raise CannotRun(f"{library.name} comes from Debian, and apt knows no Debian mirror here.")
    sources = scratch / "sources.list"
    sources.write_text(f"deb-src [signed-by={_DEBIAN_KEYS}] {mirrors[0]} {library.suite} main\n")
    (scratch / "lists/partial").mkdir(parents=True)
    places = {"Etc::SourceList": sources, "Etc::SourceParts": "-", "State::Lists": scratch / "lists"}
    apt = ["apt-get", *(f"-oDir::{key}={place}" for key, place in places.items()), f"-oDir::Cache={scratch}"]
    _run(scratch, *apt, "update", "--error-on=any")
    # Mirrors drop superseded revisions. They all share the upstream archive, and the hash pins that.
    _run(scratch, *apt, "source", "--download-only", "--only-source", library.package)


def _unpack(archive: Path) -> Path:
    tree = archive.with_name("unpacked")
    tree.mkdir()
    _run(tree, "tar", "--extract", "--no-same-owner", "--strip-components=1", f"--file={archive}")
    return tree


def _trim(library: Library, source: Path) -> None:
    others = [path for path in source.iterdir() if library.only and path.name not in library.only]
    for path in (*others, *map(source.joinpath, library.remove)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for path in map(source.joinpath, library.blank):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")


def _run(folder: Path, *command: str) -> str:
    if not shutil.which(command[0]):
        raise CannotRun(f"`{command[0]}` is needed for this library. Install it and try again.")
    result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise CannotRun(f"{command[0]} failed:\n{result.stderr.strip()}")
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path, help="each library gets a folder in here")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(libraries())}")
    arguments = parser.parse_args()
    try:
        for name in arguments.names or libraries():
            print(fetch(name, arguments.destination), flush=True)
    except (OusastError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
