import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.scripted_provider import BrokenStream, Call, HttpError, NoUsage, Say, ScriptedProvider, Stall
from ousast.errors import Cancelled
from ousast.models.failures import AccountError, ContextOverflow, ProviderError
from ousast.models.pacing import ATTEMPTS

KEY = "made-up-key-123"


def test_a_launch_ends_in_one_row_that_equals_the_providers_bill(rig):
    test = rig([Call("read", ref="a"), Call("read", ref="b")], Say("Done."))
    conversation = test.conversation()
    with test.launch("agent-3") as launch:
        for call in launch.ask(conversation).tool_calls:
            conversation.add_tool_result(call, call.arguments)
        assert launch.ask(conversation).text == "Done."
        launch.record.outcome, launch.record.card = "closed", "parse"
    (row,), bill = test.rows(), test.provider.bill
    assert bill.cached_input > 0
    assert row.pop("started")
    assert row == {
        "format": 1,
        "run": row["run"],
        "launch": 1,
        "task": "agents",
        "agent": "agent-3",
        "kind": "launch",
        "card": "parse",
        "backend": "openai-chat",
        "model": "scripted",
        "served_model": "scripted",
        "calls": 2,
        "tokens": {
            "input": bill.input,
            "cached_input": bill.cached_input,
            "cache_write": 0,
            "output": bill.output,
            "reasoning": 0,
        },
        "usd": pytest.approx(bill.usd),
        "cache_saved_usd": pytest.approx(bill.cached_input * 0.9e-6),
        "estimated": False,
        "source": "provider",
        "outcome": "closed",
        "turns": 2,
        "turn_soft_cap": None,
        "turn_capped": False,
        "testcases": 0,
        "probes": 0,
        "probe_seconds": 0,
        "probe_diagnostics": 0,
        "first_probe_seconds": None,
        "harness": None,
        "findings": [],
        "continued": False,
        "sample": 0,
        "reused_calls": 0,
        "via_cli": False,
    }
    assert test.ledger.spent() == (2, bill.tokens, pytest.approx(bill.usd), False)


def test_an_unpriced_model_reports_null(rig):
    test = rig(Say("Hi"), edit=lambda text: re.sub("price.*", "", text))
    test.ask()
    assert test.rows()[0]["usd"] is test.ledger.spent().usd is None


def test_retries_wait_as_told_and_cost_nothing(rig):
    test = rig(HttpError(429, headers={"retry-after-ms": "200"}), HttpError(503), Say("Hi"))
    started = time.monotonic()
    assert test.ask().text == "Hi"
    assert time.monotonic() - started >= 0.2
    assert test.ledger.spent() == (1, test.provider.bill.tokens, pytest.approx(test.provider.bill.usd), False)


def test_a_rate_limit_is_outwaited_however_often_it_comes(rig):
    test = rig(*[HttpError(429)] * (ATTEMPTS + 2), Say("Hi"))
    assert test.ask().text == "Hi"


def test_a_long_pause_is_announced_kept_by_every_agent_and_ends_with_the_wall(rig):
    test = rig(HttpError(429, headers={"retry-after": "7200"}))
    with ThreadPoolExecutor() as pool:
        asks = [pool.submit(test.ask)]
        while not test.said:
            time.sleep(0.01)
        asks.append(pool.submit(test.ask))
        time.sleep(0.1)
        test.client.stop_waiting()
        assert all(isinstance(ask.exception(), Cancelled) for ask in asks)
    assert len(test.provider.requests) == 1
    assert test.said[0].endswith("Waiting 7,200 s")


def test_a_full_window_is_seen_before_the_request_is_sent(rig):
    test = rig(Call("read", ref="main"), edit=lambda text: text.replace("128000", "4000"), context=4000)
    conversation = test.conversation()

    def read_on(launch):
        while True:
            conversation.add_tool_result(launch.ask(conversation).tool_calls[0], "int main(void);\n" * 50)

    with pytest.raises(ContextOverflow), test.launch() as launch:
        read_on(launch)
    assert len(test.provider.requests) == test.provider.bill.calls > 5


def test_a_refused_connection_is_retried_and_costs_nothing(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        test = rig(Say("Hi"), edit=lambda text: re.sub(r":\d+", f":{deaf.getsockname()[1]}", text))
        with pytest.raises(ProviderError, match=f"refused.*after {ATTEMPTS} attempts"):
            test.ask()
    assert [(row["outcome"], row["calls"], row["usd"]) for row in test.rows()] == [("error", 0, 0)]


@pytest.mark.parametrize(("fault", "calls"), [(NoUsage(), 1), (BrokenStream(), 2)])
def test_lost_usage_keeps_its_reservation(rig, fault, calls):
    test = rig(fault, Say("Done."))
    assert test.ask().text == "Done."
    (row,) = test.rows()
    assert (row["calls"], row["estimated"], row["source"]) == (calls, True, "reservation")
    assert row["tokens"]["output"] >= test.provider.requests[0]["max_tokens"]
    assert row["usd"] > test.provider.bill.usd


def test_streams_that_keep_breaking_are_paid_for_twice_at_most(rig):
    test = rig(BrokenStream())
    with pytest.raises(ProviderError):
        test.ask()
    assert test.provider.bill.calls == 2


@pytest.mark.parametrize(("fault", "calls"), [(Stall(), 1), (HttpError(429, headers={"retry-after": "3600"}), 0)])
def test_cancel_ends_every_wait_at_once(rig, fault, calls):
    test = rig(fault, ceiling={"tokens": 4000})  # Room for one call, so that the others wait for it.
    with ThreadPoolExecutor() as pool:
        asks = [pool.submit(test.ask) for _ in range(3)]
        while not test.provider.requests:
            time.sleep(0.01)
        time.sleep(0.1)
        started = time.monotonic()
        test.client.cancel()
        assert all(isinstance(ask.exception(), Cancelled) for ask in asks)
        assert time.monotonic() - started < 0.5
    assert [row["outcome"] for row in test.rows()] == ["interrupted"] * 3
    assert (test.ledger.spent().calls, test.ledger.spent().estimated) == (calls, bool(calls))


def test_a_bad_key_stops_all_calls_and_is_not_repeated(rig, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    test = rig(Say("Hi"), key="another")
    for _ in range(2):
        with pytest.raises(AccountError, match=r"Bearer \[key\].*SCRIPTED_KEY"):
            test.ask()
    assert len(test.provider.requests) == 1


def test_a_key_echoed_in_a_reply_goes_no_further(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("SCRIPTED_KEY", KEY + "\n")
    reply = rig(Call("read", ref=f"split across {KEY}"), key=KEY).ask()
    assert reply.tool_calls[0].arguments == '{"ref": "split across [key]"}'
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(KEY.encode() in content for content in [reply.wire, *files])


def test_redirects_and_proxies_do_not_see_a_local_call(rig, monkeypatch):
    with ScriptedProvider(lambda _: Say("Hi")) as elsewhere:
        monkeypatch.setenv("http_proxy", elsewhere.base_url)
        monkeypatch.setenv("no_proxy", "")
        test = rig(HttpError(307, headers={"location": f"{elsewhere.base_url}/chat/completions"}))
        with pytest.raises(AccountError, match="Redirects are not followed"):
            test.ask()
    assert elsewhere.requests == []


def test_a_torn_line_does_not_swallow_the_next_row(rig, tmp_path):
    test = rig(Say("Hi"))
    (tmp_path / "logs/index.jsonl").write_text('{"run": "older", "ta')
    test.ask()
    torn, row = (tmp_path / "logs/index.jsonl").read_text().splitlines()
    assert torn == '{"run": "older", "ta'
    assert json.loads(row)["calls"] == 1
