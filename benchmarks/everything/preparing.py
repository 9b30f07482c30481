"""Makes a tree and its two workspaces, or finds them made, and puts one of those in place."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.everything.cases import Command
from benchmarks.everything.history import add_history
from benchmarks.everything.made_up_trees import write_tree
from benchmarks.everything.sites import Site, Timing
from benchmarks.script import CHECKOUT
from ousast.sandbox.local import remove
from ousast.source import tree
from ousast.storage import digest, write_atomically

EMPTY, ONE_AUDIT, TEN_NIGHTS = "empty", "one audit", "ten nights"

_FIRST_AUDIT = [
    Command("probe {clean} --target {tree}", "clean"),
    Command("probe {crash} --confirm", "filed", status=1),
    Command("facts", "parcel_parse"),
    Command("plane run {review}", "Findings"),
    Command("audit --model scripted --agents 1 --iterations 1 --wall {first_wall}", "iterations"),
]
_MAKERS = ("ousast/runners", "ousast/source/polyglot")
"""A change here voids the builds or the facts in a workspace."""


def prepare(site: Site, lines: int) -> dict[str, Timing]:
    """What the steps to the first audit took, when they were made."""
    receipt = site.folder / "prepared.json"
    if not (receipt.exists() and json.loads(receipt.read_bytes())["key"] == code_key()):
        print(f"Preparing {site.folder}", file=sys.stderr)
        for made in (site.tree, site.folder / ONE_AUDIT, site.folder / TEN_NIGHTS):
            remove(made)
        write_tree(site.tree, lines)
        with site.with_provider():
            restore(site, EMPTY)
            steps = {step.line: site.run(step) for step in _FIRST_AUDIT}
        _copy(site.workspace, site.folder / ONE_AUDIT)
        add_history(site.target)
        site.workspace.rename(site.folder / TEN_NIGHTS)
        write_atomically(receipt, json.dumps({"key": code_key(), "steps": steps}))
    return {line: Timing(*figures) for line, figures in json.loads(receipt.read_bytes())["steps"].items()}


def restore(site: Site, state: str) -> None:
    remove(site.workspace)
    if state == EMPTY:
        site.workspace.mkdir()
    else:
        _copy(site.folder / state, site.workspace)


def code_key() -> str:
    files = (file for part in _MAKERS for _, file in tree.walk(CHECKOUT / part, skips=lambda f: "__" in f.name))
    return digest(*(Path(file).read_bytes() for file in files))


def _copy(source: Path, destination: Path) -> None:
    subprocess.run(["cp", "-a", source, destination], check=True)
