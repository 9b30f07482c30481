import os
import pty
import subprocess
import sys
from contextlib import closing

import pytest

from benchmarks.scripted_provider import Say, ScriptedProvider
from ousast.audit.ask.gate import smallest_mode
from ousast.board import open_board
from ousast.cli import ask
from ousast.errors import UsageError
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.workspace import find_target

ID = "3fa91c07be22"
SOURCE = """\
void copy_name(char *to, const char *from, int size) {
    while (size--) to[size] = from[size];
}
void parse(const char *data, int size) {
    char name[8];
    copy_name(name, data, size);
}
"""


@pytest.fixture
def tree(user):
    """With one finding on its board."""
    tree = user.tree({"a.c": SOURCE, ".env": "HIDDEN=1"})
    target = find_target(str(tree), user.workspace)
    crash = (
        ID,
        FindingStatus.CONFIRMED,
        None,
        "stack-buffer-overflow",
        "WRITE",
        "copy_name",
        "a.c",
        2,
        ["copy_name", "parse"],
    )
    with closing(open_board(target)) as board:
        Crashes(target, board).save(FiledCrash(*crash, "parse", "tree", None, None, "fuzzer", None, "address", ""))
    return tree


@pytest.mark.parametrize(
    ("mode", "texts"),
    [
        ("decide", ["How do I fix 3fa9", "Should we audit the tree?", "Fix 3fa9 or dismiss it?", "explain the audit"]),
        ("patch", ["fix 3fa9", "Please patch finding 3fa9.", "write a fix for 3fa9"]),
        ("build", ["audit", "Run a full audit", "audit this tree for bugs", "fix 3fa9 with more branches"]),
        (None, ["the parser", "Can you fix 3fa9?", "don't fix 3fa9", "fix 3fa9 if it is real", "audit the file a.c"]),
        (None, ["audit results look odd", "fix for 3fa9 looks wrong", "fixtures are slow", "do not audit this"]),
        (None, ["audit the src/net folder"]),
    ],
)
def test_the_wording_gives_the_mode(mode, texts):
    assert {text: smallest_mode(text) for text in texts} == dict.fromkeys(texts, mode)


def test_a_question_is_one_call_over_digests(user, tree):
    with ScriptedProvider(lambda _: Say("Yes, a.c:2. \x1b[2J")) as provider:
        result = user.run("ousast", "ask", "Is 3fa9 worth a fix? See ./.env", *user.hire(provider)[1:])
    [request], [row] = provider.requests, user.ledger()
    shown = request["messages"][-1]["content"]
    for expected in (
        "status: confirmed",
        "2     while (size--)",
        "callers of copy_name",
        "char name[8]",
        "Findings: 1",
    ):
        assert expected in shown
    assert "HIDDEN" not in shown
    assert (row["task"], row["kind"]) == ("decide", "decision")
    assert result.stderr.startswith("Mode: decide")
    assert result.stdout.startswith("Judgment, not verified")
    assert "\x1b" not in result.stdout


def test_a_question_fits_under_30000_tokens_whatever_it_names(user):
    body = '\tcall("\\"名\\"", 0x1f);\n' * 900
    tree = user.tree({"a.c": "".join(f"void f_{n}(void) {{\n{body}f_{n + 1}();\n}}\n" for n in range(9))})
    question = "Compare " + ", ".join(f"f_{n}" for n in range(9)) + "字" * 1900
    with ScriptedProvider(lambda _: Say("x" * 50_000), bytes_per_token=1) as provider:
        record = user.json("ousast", "ask", question, "--target", tree, "--max-tokens=900000", *user.hire(provider)[1:])
    assert (record["mode"], record["verified"], record["calls"]) == ("decide", False, 1)
    assert record["tokens"] < 30_000
    assert record["answer"].endswith("cut off.]")


def test_when_unsure_it_asks_or_names_the_option(user):
    assert "--mode" in user.run("ousast", "ask", "the parser", status=2).stderr
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as screen, open(theirs, "rb") as terminal:
        screen.write(b"d\n")
        command = [sys.executable, "-I", "-m", "ousast", "ask", "the parser"]
        assert subprocess.run(command, stdin=terminal, stderr=terminal, env=user.env, timeout=30).returncode == 2
        said = b""
        while b"--model" not in said:
            said += screen.read(4096)
    assert b"Which one? Mode: decide" in said
    assert not os.listdir(user.workspace)


def test_an_order_reaches_its_command_and_no_larger_one(user, tree, monkeypatch):
    monkeypatch.setattr("ousast.cli.fix.fix", lambda id, **options: (id, options["branches"], options["model"]))
    monkeypatch.setattr("ousast.cli.audit.audit", lambda **options: ("audit", options["max_usd"], options["model"]))

    def served(text, **options):
        return ask.ask(text, workspace=user.workspace, max_usd=1, **options)

    assert served("fix 3fa9", model="m") == (ID, 2, "m")
    assert served("3fa9", mode="build", model="m") == (ID, 4, "m")
    assert served("audit everything") == ("audit", 1, None)
    with pytest.raises(UsageError, match="names none"):
        served("fix the parser", mode="build")
