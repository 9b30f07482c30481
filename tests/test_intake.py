"""Each kind of file that a user hands in, through its command: what is refused, and with which words."""

import json
import os
import threading

import pytest

from ousast import intake
from ousast.cli import main

RUN = 'target = "tree"\n{}\n[tasks.facts]\n[tasks.candidates]\n'
MODEL = '[models.mine]\nbase_url = "http://127.0.0.1:1"\n'
COMMANDS = {
    "config": ("audit", "--dry-run", "--model", "mine", "--target", "tree", "--config"),
    "run": ("plane", "run", "--dry-run"),
    "sarif": ("audit", "--target", "tree", "--sarif"),
    "labels": ("learn", "add"),
    "meter": ("tokens", "meter", "--import"),
    "patch": ("fix", "0", "--target", "tree", "--check"),
    "transcript": ("tokens", "report"),
}


@pytest.fixture
def refusal(user, monkeypatch, capsys):
    """Calls the entry point in this process, since there are many cases and none of them gets far."""
    user.tree({"a.py": "def f(a):\n    return eval(a)\n"})
    monkeypatch.chdir(user.folder)
    monkeypatch.setattr(os, "environ", user.env | {"OUSAST_WORKSPACE": str(user.workspace)})
    monkeypatch.setattr(main.gc, "freeze", lambda: None)

    def run(kind, content=None):
        if content is not None:
            (user.folder / "given").write_bytes(os.fsencode(content))
        monkeypatch.setattr("sys.argv", ["ousast", *COMMANDS[kind], "given"])
        assert main.main() == 2
        said = capsys.readouterr().err
        assert "given" in said
        assert not (user.workspace / "logs/runs").exists()
        return said

    return run


@pytest.mark.parametrize("kind", COMMANDS)
def test_what_is_no_file_or_has_no_end_is_refused(refusal, user, monkeypatch, kind):
    given = user.folder / "given"
    assert any(cause in refusal(kind) for cause in ("No such file", "neither a SARIF file"))
    given.mkdir()
    assert any(cause in refusal(kind) for cause in ("Is a directory", "nor a folder that holds one"))
    given.rmdir()
    given.symlink_to("/dev/zero")
    assert " MB. " in refusal(kind)
    given.unlink()
    assert refusal(kind, "")
    if kind != "sarif":  # Its pipe is opened only by the Run.
        given.unlink()
        os.mkfifo(given)
        monkeypatch.setattr(intake, "_SECONDS_FOR_A_WRITER", 0)
        assert "nothing writes to" in refusal(kind)


def test_a_pipe_is_read_to_its_end_though_its_writer_comes_late(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Timer(0.05, pipe.write_bytes, [b"x" * 200_000]).start()
    assert intake.read_bytes(pipe, intake.PATCH) == b"x" * 200_000


@pytest.mark.parametrize("depth", [intake.DEEPEST + 1, 100_000])
def test_deep_nesting_is_refused(refusal, depth):
    lists, tables = "[" * depth + "]" * depth, '{"a":' * depth + "1" + "}" * depth
    documents = {"sarif": lists, "meter": tables, "labels": tables, "run": f"a = {lists}"}
    for kind, content in (*documents.items(), ("config", "a" + '."a"' * depth + " = 1")):
        assert "nested over 100 levels" in refusal(kind, content)
    assert intake.parse_json("[" * intake.DEEPEST + "]" * intake.DEEPEST)


@pytest.mark.parametrize(
    ("kind", "content", "complaint"),
    [
        ("config", b"\n# caf\xe9", "given, line 2: this is not UTF-8"),
        ("config", "```toml\n", "Remove the fence"),
        ("config", "a =\N{NO-BREAK SPACE}1", "(at line 1, column 4). There is a no-break space"),
        ("config", "a = \N{LEFT DOUBLE QUOTATION MARK}b", "left double quotation mark"),
        ("config", "[modles.mine]", "Did you mean `models`"),
        ("config", "[models.gpt-5.4]", '[models."gpt-5.4"]'),
        ("config", MODEL + 'api = "OLLAMA"', "Did you mean `ollama`"),
        ("config", MODEL + 'context = "8000"', "must be a whole number, without quotes"),
        ("config", MODEL + '[tiers]\ncheap = "deepseek-falsh"', "`tiers.cheap` names"),
        ("config", MODEL + '[tiers]\ncheap = "deepseek-falsh"', "Did you mean `deepseek-flash`"),
        ("config", "[budgets.agnets]", "Did you mean `agents`"),
        *(("run", RUN.format(f"budget.usd = {usd}"), "`budget.usd` ") for usd in ("nan", "inf", "-1", "9" * 400)),
        *(("run", RUN.format(f"wall = {wall}"), "`wall` cannot be used") for wall in ("nan", "inf", "-5", "08:00:00")),
        ("run", RUN.format("budget.usd = " + "9" * 5000), "thousands of digits"),
        ("run", RUN.format("budget.usd = 2,5"), "no unit or comma"),
        ("run", RUN.format("") + 'wall = "1h"', "`tasks.candidates.wall` is not a setting. Move it above"),
        ("run", RUN.format("") + 'after = ["fatcs"]', "Did you mean `facts`"),
        ("run", RUN.format('strategy = "Boundry"'), "Did you mean `boundary`"),
        ("run", RUN.format("agents = 0"), "`agents` cannot be used"),
        ("run", RUN.format('since = "a\\u0000"'), "`since` holds a NUL"),
        ("run", RUN.format('model = "gpt-5,4"') + "[tasks.triage]", "Did you mean `gpt-5.4`"),
        ("run", RUN.replace('"tree"', '"../gone"').format(""), "`target` cannot be used"),
        ("run", 'sarif = ["a.sarif"]\n[tasks.facts]', "Add [tasks.candidates]"),
        ("sarif", '{\n"runs": [,]}', "line 2, column 10"),
        ("sarif", json.dumps({"version": "2.1.0", "runs": [{"results": {}}]}), "`runs[0]` has no list of `results`"),
        ("meter", '{"version": 1,}', "column 15"),
        ("patch", "\x1b[1mdiff --git a/a.py b/a.py\x1b[m\n", "git diff --no-color"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_place_and_cause(refusal, kind, content, complaint):
    assert complaint in refusal(kind, content)
