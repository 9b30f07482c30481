import io
import json
import sys

import pytest

from ousast.cli import tokens
from ousast.meter.base import Count
from ousast.meter.meter import Meter, ModelKey
from ousast.models.meter_files import save_meter
from ousast.workspace import Workspace

TEXT = "The parser reads one byte past the end when the length field is zero."
CONFIG = """
[models.mine]
base_url = "https://host.test/v1"
key_env = "NOT_SET"
price = { input = 1, output = 1 }
"""


def teach(folder, replies):
    meter = Meter()
    for size in range(1, replies + 1):
        count = Count(prose=100 * size**2, messages=1)
        meter.learn(ModelKey("host.test", "mine"), count, 2 * count.total)
    save_meter(Workspace(folder), meter)


def test_an_estimate_needs_no_key_and_uses_what_was_learned(user):
    tree = user.tree({"a.txt": f"{TEXT}\n" * 400, "config.toml": CONFIG})
    words = "tokens", "count", tree / "a.txt", "--model", "mine", "--config", tree / "config.toml"
    assert "Base count (o200k_base): 6,000" in user.run("ousast", *words).stdout
    assert not any(user.workspace.iterdir())
    teach(user.workspace, 20)
    learned = user.json("ousast", *words)
    assert (learned["replies"], sum(learned["split"].values())) == (20, 6_000)
    assert learned["midpoint"] == pytest.approx(12_000, rel=0.02)
    assert 12_008 < learned["upper"] < 15_000


@pytest.mark.parametrize(
    ("content", "base", "incomplete", "notes"),
    [
        (b"", 0, False, 0),
        (TEXT.encode("utf-8-sig"), 15, False, 0),
        (TEXT.encode("utf-16"), 15, False, 0),
        (TEXT.encode("utf-32"), 15, False, 0),
        (b"one\r\ntwo", 3, False, 0),
        (b"one \xe9", 2, False, 1),
        (b"%PDF-1.7 text", 0, True, 1),
        (b"\x89PNG\r\n" + b"x" * 9_000_000, 0, True, 1),
        (b"\x7fELF\0\0", 0, True, 1),
    ],
    ids=["empty", "utf-8 mark", "utf-16", "utf-32", "crlf", "latin-1", "pdf", "large image", "binary"],
)
def test_kinds_of_file_on_standard_input(content, base, incomplete, notes, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert tokens.count("-", json=True) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["base"], said["incomplete"], len(said["notes"])) == (base, incomplete, notes)


def test_what_cannot_be_counted_is_refused(user):
    tree = user.tree({"huge": b"x" * ((8 << 20) + 1)})
    for name, reason in (("huge", "over 8 MB"), ("absent", "No such file"), (".", "Is a directory")):
        assert reason in user.run("ousast", "tokens", "count", tree / name, status=2).stderr


def test_a_meter_travels_between_workspaces(user):
    assert "no model yet" in user.run("ousast", "tokens", "meter").stdout
    teach(user.folder / "other", 20)
    file = user.folder / "exported.json"
    user.run("ousast", "tokens", "meter", "--export", file, "--workspace", user.folder / "other")
    [model] = user.json("ousast", "tokens", "meter", "--import", file)["models"]
    assert (model["model"], model["replies"], round(model["ratio"], 1)) == ("mine", 20, 2.0)
    teach(user.workspace, 25)
    assert "mine at host.test has more replies here" in user.run("ousast", "tokens", "meter", "--import", file).stdout


@pytest.mark.parametrize(
    ("content", "status", "reason"),
    [("{", 2, "is not JSON"), ('{"version": 1, "models": [1]}', 2, "entry 1"), ('{"version": 9}', 3, "newer ousast")],
)
def test_a_bad_import_changes_nothing(user, content, status, reason):
    file = user.tree({"meter.json": content}) / "meter.json"
    assert reason in user.run("ousast", "tokens", "meter", "--import", file, status=status).stderr
    assert not any(user.workspace.iterdir())
