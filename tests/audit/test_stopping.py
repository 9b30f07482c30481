import json
import signal
import time

import pytest

from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider, Stall

KEY = "sk-canary-0123456789abcdef"


def spent_tokens(user):
    kinds = ("input", "cached_input", "output")
    return sum(row["tokens"][kind] for row in user.ledger() for kind in kinds)


def never_done(messages):
    return Call("search", pattern=f"^.{{{len(messages)}}}")


def test_agents_share_a_ceiling_in_dollars_and_fuzzing_goes_on_after_it(new_auditor):
    user = new_auditor()
    with ScriptedProvider(never_done) as provider:
        done = user.run(*user.hire(provider), "--agents", 4, "--max-usd", 0.04, "--wall", "6s")
    assert 0.02 < provider.bill.usd <= 0.04
    assert sum(row["usd"] for row in user.ledger()) == pytest.approx(provider.bill.usd)
    assert "fuzzing goes on" in done.stderr
    assert "its budget was spent" in done.stdout
    assert "Cards: 0 closed" in done.stdout


def test_agents_wait_their_turn_under_a_ceiling_in_tokens(new_auditor):
    """Each call reserves over half of this ceiling, and uses far less."""
    user = new_auditor()
    with ScriptedProvider(lambda messages: Say("Nothing.")) as provider:
        result = user.json(*user.agents_alone(provider, agents=3, **{"budget.tokens": 16_000}), status=3)
    assert (result["stop_reason"], provider.bill.calls) == ("iterations", 3)
    assert result["tokens"] == spent_tokens(user) == provider.bill.tokens <= 16_000


def test_a_bad_key_ends_the_audit_before_it_starts_and_appears_nowhere(new_auditor):
    user = new_auditor()
    with ScriptedProvider(never_done, key="another") as provider:
        options = ("--agents", 20, "--wall", "6s")
        failure = user.run(*user.hire(provider), *options, env={"SCRIPTED_KEY": KEY}, status=3)
    assert "Incorrect API key" in failure.stderr
    assert KEY not in failure.stdout + failure.stderr
    assert not [path for path in user.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert provider.requests == user.ledger() == []


@pytest.mark.parametrize("code", ["insufficient_quota", "cyber_policy"])
def test_an_empty_balance_or_a_policy_block_starts_nothing_further(new_auditor, code):
    user = new_auditor()
    with ScriptedProvider(lambda messages: HttpError(429, code=code)) as provider:
        user.run(*user.agents_alone(provider, agents=20), status=3)
    assert len(provider.requests) == 1
    assert "error" in {row["outcome"] for row in user.ledger()}
    assert user.json("plane", "status")["status"] == "error"


def test_a_provider_that_keeps_failing_is_not_a_clean_end(new_auditor):
    user = new_auditor()
    with ScriptedProvider(lambda messages: HttpError(500, headers={"retry-after": "0"})) as provider:
        result = user.json(*user.agents_alone(provider, iterations=9), status=3)
    assert result["stop_reason"] == "provider"
    assert [row["outcome"] for row in user.ledger()] == ["error"] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_a_stopped_audit_resumes_with_its_spend_its_card_and_its_iterations(new_auditor, stop):
    user = new_auditor()
    steps = [
        Call("close", outcome="unreachable", why="Its only caller is never built."),
        Call("note", text="Try 255."),
        Stall(),
        Say("No."),
    ]
    with ScriptedProvider(lambda messages: steps.pop(0)) as provider:
        command = user.agents_alone(provider, iterations=2)
        with user.start(*command, "--json") as process:
            user.wait_for(lambda: provider.bill.calls == 3 or process.poll() is not None)
            assert "Another audit" in user.run("audit", status=3).stderr
            process.send_signal(stop)
            asked = time.monotonic()
            said, _ = process.communicate(timeout=30)
            user.wait_for(lambda: not user.jobs(), 30)
            assert time.monotonic() - asked < 2
        if stop is signal.SIGINT:
            assert (process.returncode, json.loads(said)["stop_reason"]) == (130, "interrupted")
            assert [row["outcome"] for row in user.ledger()] == ["closed", "interrupted"]
        result = user.json(*command)

    closed, cut_short, resumed = rows = user.ledger()
    assert [row["outcome"] for row in rows] == ["closed", "interrupted", "unfinished"]
    assert [row["estimated"] for row in rows] == [False, True, False]
    assert {row["run"] for row in rows} == {result["run"]}
    assert closed["card"] != cut_short["card"] == resumed["card"]
    assert "Note: Try 255." in provider.requests[-1]["messages"][-1]["content"]
    assert result["tokens"] == spent_tokens(user) >= provider.bill.tokens
    assert not any(user.workspace.glob("output/*/jobs/*"))
