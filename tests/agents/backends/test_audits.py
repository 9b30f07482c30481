"""Audits on fake CLIs, through the real command."""

import re
from pathlib import Path

from tests.audit.test_spending import SEALED, functions

READ = ["call", ["read", {"ref": "read_customs"}]]
INVESTIGATION = [READ, ["call", ["probe", {"text": "a miss"}]], ["call", ["probe", {"script": SEALED}]]]


def test_a_cli_finds_the_bug_in_a_hostile_tree_which_changes_nothing(user, install_fakes, hostile_tree):
    fakes, tree = install_fakes(user), hostile_tree(user)
    fakes.plan(INVESTIGATION)
    inside = {"cwd": tree.path, "env": {"PATH": f".:{tree.path}:{user.env['PATH']}"}}
    command = ("audit", "--target", ".", "--workspace", user.workspace, "--agents", 1, "--iterations", 1)
    paid = user.json(*command, "--backend", "claude", "--wall", "20s", **inside)
    assert "read_customs" in functions(paid)
    (row,), (start,) = user.ledger(), fakes.starts
    assert (row["backend"], row["outcome"], row["calls"], row["estimated"]) == ("claude", "crash", 3, False)
    assert fakes.requests == 3

    assert not tree.tripped.exists()
    assert start["files"] == []
    assert not Path(start["cwd"]).is_relative_to(tree.path)
    assert not Path(start["cwd"]).parent.exists()
    assert str(tree.path) not in str([start["argv"], start["env"]])
    assert "Agents: use" in start["prompt"]
    assert not re.search(rf"{tree.words}|\$trap| @/", start["prompt"])

    replayed = user.json(*command, "--replay", **inside)
    assert (replayed["stop_reason"], user.ledger()[1]["reused_calls"], len(fakes.starts)) == ("replayed", 3, 1)


def test_a_killed_audit_takes_its_cli_along_and_the_next_one_sweeps(new_auditor, install_fakes):
    user = new_auditor()
    fakes, command = install_fakes(user), user.agents_alone(backend="claude")
    fakes.plan([READ, ["hang"]], [])
    with user.start(*command):
        user.wait_for((fakes.home / "hanging").exists)
    user.wait_for(lambda: not fakes.survivors(), 5)
    user.run(*command)
    assert not Path(fakes.starts[0]["cwd"]).parent.exists()
    killed = user.ledger()[0]
    assert (killed["outcome"], killed["calls"], killed["source"]) == ("interrupted", 2, "reservation")
    assert killed["tokens"]["cached_input"] == 200


def test_all_takes_turns_and_a_cli_with_its_own_tools_needs_consent(new_auditor, install_fakes):
    user = new_auditor()
    fakes = install_fakes(user)
    fakes.hide_real_clis()
    fakes.plan([READ])
    config = user.tree({"config.toml": '[backends]\ngrok = "some-grok"'}, "settings") / "config.toml"
    assert "--allow-cli-tools" in user.run("audit", "--backend", "grok", status=2).stderr
    assert "Did you mean" in user.run("audit", "--backend", "cluade", status=2).stderr
    assert "`codex` on PATH" in user.run("audit", "--backend", "codex", status=3).stderr
    assert user.json("audit", "--backend", "all", "--dry-run")["models"]["agents"] == "claude-default via claude"
    two_sessions = ("--agents", 1, "--iterations", 2, "--wall", "12s")
    user.run("audit", "--backend", "all", "--allow-cli-tools", "--config", config, *two_sessions)
    assert [(row["backend"], row["model"], row["calls"], row["estimated"]) for row in user.ledger()] == [
        ("claude", "claude-default", 2, False),
        ("grok", "some-grok", 2, False),
    ]
