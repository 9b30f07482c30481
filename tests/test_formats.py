"""State that a newer ousast wrote is refused and left as it is. A cache is made again."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer
from ousast.errors import CannotRun
from ousast.fix.writer import Attempts
from ousast.workspace import find_target

SOURCE = 'import os\nimport stockroom\nfrom flask import request\n\ndef f():\n    os.system(request.args["a"])\n'
REVIEW = 'model = "scripted"\n[tasks.facts]\n[tasks.candidates]\n[tasks.hunt-a]\n'
REVIEW_AGAIN = ("plane", "run", "../review.toml", "--config", "../config.toml")
READERS = {
    "output/.format": ("peek", "a.py"),
    "output/tree/board.db": ("ousast", "findings"),
    "output/tree/facts.db": ("peek", "f"),
    "output/tree/units.db": REVIEW_AGAIN,
    "output/tree/baseline.json": REVIEW_AGAIN,
    "output/tree/lead-runs.json": ("ousast", "findings"),
    "logs/index.jsonl": ("ousast", "cost"),
    "logs/meter.json": ("ousast", "tokens", "meter"),
    "logs/learn.sqlite": ("ousast", "learn", "examples"),
    "logs/responses.sqlite": REVIEW_AGAIN,
    "logs/runs/runs.sqlite": ("plane", "status"),
    "logs/runs/*/ledger.sqlite": ("plane", "status"),
    "logs/runs/*/journal.json": ("ousast", "report", "--format", "md"),
    "logs/runs/*/tree.recording": ("audit", "--replay", "--config", "../config.toml"),
}
REWRITTEN = {"attribution.json", "report.html", "landmarks.json", "code"}
KEYED_BY_OUR_CODE = {"candidates.json", "hashes.json"}
WITHOUT_A_VERSION = {".gitignore", "source", "run.toml", "target.toml"}


@pytest.fixture(scope="module")
def reviewed(new_user):
    user = new_user()
    user.tree({"a.py": SOURCE})
    user.tree({"review.toml": REVIEW, "labels.csv": "repo,label,code\napi,safe,f()"}, ".")
    with ScriptedProvider(ScriptedReviewer(lambda shown: "bug", lambda _: 1)) as provider:
        provider.config(user.folder)
        user.run(*REVIEW_AGAIN, "--target", user.folder / "tree")
        user.run("ousast", "learn", "add", "../labels.csv")
        yield user


def make_newer(path):
    if path.suffix in (".json", ".jsonl"):
        fields = json.loads(path.read_text().splitlines()[-1])
        [name] = {"format", "version"} & fields.keys()
        path.write_text(json.dumps(fields | {name: fields[name] + 1}) + "\n")
    elif path.name == ".format":
        path.write_text(str(int(path.read_text()) + 1))
    else:
        with closing(sqlite3.connect(path)) as database:
            [(version,)] = database.execute("PRAGMA user_version")
            database.execute(f"PRAGMA user_version = {version + 1}")


@pytest.mark.parametrize("pattern", READERS)
def test_a_newer_file_is_refused_and_left_alone(reviewed, tmp_path, pattern):
    copy = shutil.copytree(reviewed.workspace, tmp_path / "copy")
    [path] = copy.glob(pattern)
    make_newer(path)
    before, rows = path.read_bytes(), (copy / "logs/index.jsonl").read_bytes()
    said = reviewed.run(*READERS[pattern], "--workspace", copy, status=3).stderr
    assert f"{copy if path.name == '.format' else path} was written by a newer ousast" in said
    assert (path.read_bytes(), (copy / "logs/index.jsonl").read_bytes()) == (before, rows)


def test_every_file_of_a_workspace_is_accounted_for(reviewed):
    files = {path for path in reviewed.workspace.rglob("*") if path.is_file() and path.stat().st_size}
    tested = {path for pattern in READERS for path in reviewed.workspace.glob(pattern)}
    others = {path.name for path in files - tested if not path.name.endswith(("-wal", "-shm"))}
    assert others <= REWRITTEN | KEYED_BY_OUR_CODE | WITHOUT_A_VERSION


def test_newer_attempts_at_a_fix_are_not_overwritten(reviewed, tmp_path):
    attempts = Attempts(find_target(str(reviewed.folder / "tree"), tmp_path), "abc")
    attempts.save("one", [])
    [path] = tmp_path.glob("output/*/fixes/*.json")
    path.write_text(newer := path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(CannotRun, match="newer ousast"):
        attempts.save("two", [])
    assert path.read_text() == newer
