"""A workspace that ousast 0.2.0 (commit 6fe8b94) wrote opens whole.

That release made both files beside this one, so never regenerate them with later code. `workspace.json` holds a tree
of C and Python and its workspace, without the builds. The workspace saw one agent session, three probes, the Run of
`review.toml`, a dismissal, an import of labels, and a claim with a note. A scripted provider played the model.
`outputs.json` holds what that release then printed for each command.
"""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.scripted_provider import Say, ScriptedProvider

HERE = Path(__file__).parent
COMMANDS = [command for command in json.loads((HERE / "outputs.json").read_text()) if command.endswith("--json")]
OVERFLOW, USE_AFTER_FREE, INJECTION, NULL_READ = "4fb7883064de", "0797538a6954", "c371df12005e", "018f158ea7c3"
REVIEWED, DISMISSED = "240fcf371539", "6b5a96238a32"


def load(name, user):
    text = (HERE / name).read_text()
    for placeholder, value in {"ROOT": user.folder, "PYTHON": sys.base_prefix, "LEASE_END": time.time() + 1800}.items():
        text = text.replace(f"@{placeholder}@", str(value))
    return json.loads(text)


@pytest.fixture
def owner(user):
    """A user who has that workspace."""
    saved = load("workspace.json", user)
    user.tree(saved["files"], ".")
    for path in saved["executables"]:
        (user.folder / path).chmod(0o755)
    for path, statements in saved["databases"].items():
        with closing(sqlite3.connect(user.folder / path)) as database:
            database.executescript("\n".join(statements))
    return user


def losses(old, new, place=""):
    """Yield each old value that is missing or different in the new output. An object may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{place}.{key} is gone"
            else:
                yield from losses(value, new[key], f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield f"{place} was {old!r}, and is {new!r}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_old_field_is_still_given(owner, command):
    old = load("outputs.json", owner)[command]
    assert list(losses(old, json.loads(owner.run("ousast", *command.split()).stdout))) == []


def test_sarif_gives_the_old_results_apart_from_the_dismissed_one(owner):
    """The changelog lists what SARIF no longer holds: dismissed findings and `primaryLocationLineHash`."""
    [old] = load("outputs.json", owner)["report --format sarif"]["runs"]
    [new] = json.loads(owner.run("ousast", "report", "--format", "sarif").stdout)["runs"]
    kept = [result for result in old["results"] if not result.get("suppressions")]
    for result in kept:
        del result["message"], result["partialFingerprints"]["primaryLocationLineHash"]
    assert len(kept) == 4
    assert list(losses(kept, new["results"])) == []


@pytest.mark.parametrize("format", ["html", "md"])
def test_the_reports_name_every_finding(owner, format):
    report = owner.run("ousast", "report", "--format", format).stdout
    assert [id for id in (OVERFLOW, USE_AFTER_FREE, INJECTION, REVIEWED) if id not in report] == []


def test_the_card_is_still_held_with_its_note(owner):
    card = owner.json("state", "claim")
    assert card["id"] == "fe0868f1"
    assert "Try a name of exactly eight bytes." in card["brief"]


def test_old_inputs_get_their_old_ids(owner):
    before = owner.json("ousast", "findings")
    [proof] = [finding for finding in before["findings"] if finding["id"] == INJECTION]
    native = [crash for crash in before["findings"] + before["rejected"] if crash["file"] == "label.c"]
    assert {crash["id"] for crash in native} == {OVERFLOW, USE_AFTER_FREE, NULL_READ}
    for crashes in (native, [proof]):
        inputs = [Path(crash["input"]).read_bytes() for crash in crashes]
        verdicts = owner.probe(*inputs, options=["--harness", crashes[0]["harness"], "--confirm"], status=1)
        assert [verdict["signature"] for verdict in verdicts] == [crash["id"] for crash in crashes]
    assert list(losses(before, owner.json("ousast", "findings"))) == []


@pytest.mark.parametrize(("id", "kind"), [(OVERFLOW, "stack-buffer-overflow"), (INJECTION, "command-injection")])
def test_an_old_bundle_reproduces(owner, id, kind):
    result = owner.reproduce(owner.json("ousast", "findings", id)["bundle"], owner.folder / "tree")
    assert result.returncode == 1
    assert kind in result.stdout + result.stderr


def test_the_same_review_pays_for_nothing_and_keeps_its_results(owner):
    with ScriptedProvider(lambda messages: Say("This request should have been answered from the cache.")) as provider:
        result = owner.json("plane", "run", "../review.toml", "--config", provider.config(owner.folder))
    assert provider.requests == []
    assert {finding["id"] for finding in result["findings"]} == {OVERFLOW, USE_AFTER_FREE, INJECTION, REVIEWED}
    assert [entry["id"] for entry in owner.json("ousast", "findings")["dismissed"]] == [DISMISSED]
