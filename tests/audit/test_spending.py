"""Forecasts, tiers, small windows and replays, through the real command."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from benchmarks.scripted_provider import Call, Garbage, Say, ScriptedProvider, Thinking

ONE_SESSION = ("--agents", 1, "--iterations", 1, "--wall", "12s")
SEALED = """
import zlib
body = bytes([40]) + bytes(80)
body += zlib.crc32(body).to_bytes(4, "little")
open("items", "wb").write(b"PRCLC" + bytes([len(body)]) + body)
"""


def investigator(messages):
    turns = sum(message["role"] == "assistant" for message in messages)
    steps = [Call("read", ref="read_customs"), Call("probe", text="a miss"), Call("probe", script=SEALED)]
    return Thinking(f"Step {turns}.", steps[turns])


def functions(result):
    return {finding["function"] for finding in result["findings"]}


def test_a_replay_finds_the_bug_again_for_nothing_and_stops_on_a_miss(new_auditor, sample_audit):
    user = new_auditor()
    assert "There is no run" in user.run("audit", "--replay", status=2).stderr
    with ScriptedProvider(investigator, "anthropic", key="sk-0123456789") as provider:
        command = (*user.hire(provider), *ONE_SESSION)
        forecast = user.json(*command, "--dry-run")
        assert provider.requests == []
        paid = user.json(*command, env={"SCRIPTED_KEY": "sk-0123456789"})
    assert "read_customs" in functions(paid)
    assert forecast["low"]["usd"] < paid["usd"] < forecast["high"]["usd"] <= 5
    (finding,) = (one["id"] for one in paid["findings"] if one["function"] == "read_customs")
    assert [(line["name"], line["usd"]) for line in user.json("ousast", "cost")["findings"]] == [(finding, paid["usd"])]
    assert json.loads((user.workspace / "logs/meter.json").read_text())

    # The provider is gone, there is no key, and the workspace has forgotten the finding.
    shutil.rmtree(user.workspace / "output")
    shutil.copytree(sample_audit.user.workspace / "output", user.workspace / "output", symlinks=True)
    replayed = user.json(*command, "--replay")
    assert (replayed["usd"], replayed["stop_reason"], functions(replayed)) == (0, "replayed", functions(paid))
    original, repeat = user.ledger()
    assert (repeat["calls"], repeat["reused_calls"], repeat["run"]) == (0, 3, replayed["run"])
    for same in ("card", "outcome", "turns", "testcases", "findings"):
        assert repeat[same] == original[same]

    with closing(sqlite3.connect(user.workspace / "logs/responses.sqlite")) as cache, cache:
        cache.execute("DELETE FROM responses WHERE rowid = 2")
    unnamed = ("audit", "--replay", "--run", paid["run"], "--config", user.folder / "config.toml")
    assert "missed: turn 2" in user.run(*unnamed, status=3).stderr


@pytest.mark.parametrize(("api", "keeps_turns"), [("openai-chat", True), ("gemini", False)])
def test_an_overflow_rolls_the_session_over(new_auditor, api, keeps_turns):
    user, seeds = new_auditor(), []

    def reader(messages):
        if "worked on this card already" in messages[1]["content"]:
            seeds.append(messages)
            return Say("That is all.")
        return [Call("note", text="Thought. " * 80), Call("read", ref=f"absent{len(messages)}.c")]

    with ScriptedProvider(reader, api, context=8000, slots=1) as provider:
        done = user.run(*user.agents_alone(provider))
    rows = user.ledger()
    assert [(row["outcome"], row["continued"]) for row in rows] == [("overflow", True), ("unfinished", False)]
    assert sum(row["usd"] for row in rows) == pytest.approx(provider.bill.usd)
    assert "Sessions: 1 unfinished." in done.stdout
    assert "Note: Thought" in seeds[0][1]["content"]
    assert bool(seeds[0][2:]) == keeps_turns


def test_a_local_server_gets_no_more_agents_than_it_has_slots(new_auditor):
    user = new_auditor()
    with ScriptedProvider(lambda _: Say("Nothing."), slots=2, delay=0.1) as provider:
        user.run(*user.agents_alone(provider, agents=5, iterations=2), status=3)
    assert ({row["agent"] for row in user.ledger()}, provider.most_at_once) == ({"agent-1", "agent-2"}, 2)


def test_a_malformed_reply_costs_one_session_and_refusals_leave_the_work_unfinished(new_auditor):
    user, steps = new_auditor(), [Garbage("message")]
    with ScriptedProvider(lambda _: steps.pop() if steps else Say("No.", "refusal")) as provider:
        result = user.json(*user.agents_alone(provider, iterations=9), status=3)
    assert (result["stop_reason"], result["sessions"]) == ("refused", {"error": 1, "refused": 3})
    assert result["cards"]["closed"] == 0
    assert {task["task"]: task["status"] for task in user.json("plane", "status")["tasks"]}["agents"] == "unfinished"


def test_a_forecast_learns_from_the_ledger_and_never_passes_the_ceiling(new_auditor):
    user = new_auditor()
    launch = {"run": "r", "task": "agents", "agent": "agent-1", "model": "scripted", "calls": 3}
    rows = [launch | {"usd": cents / 100, "tokens": {"input": 900, "output": 100}} for cents in range(11)]
    user.tree({"logs/index.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}, "workspace")
    with ScriptedProvider(pytest.fail) as provider:
        command = (*user.hire(provider), "--dry-run", "--agents", 4)
    assert re.search(r"Forecast: \$0.0800 to \$0.7200", user.run(*command, "--iterations", 2).stdout)
    assert user.json(*command, "--max-usd", 2)["high"]["usd"] == pytest.approx(2)
    assert "$0." in user.run("audit", "--dry-run").stdout
