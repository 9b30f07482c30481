import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from benchmarks.ceilings import one_run
from benchmarks.scripted_provider import Call, Say
from ousast.models.billing import Bill, Ceiling, Rates, Spender, Tokens
from ousast.models.budget import OUTPUT_FLOOR, Budget
from ousast.models.failures import BudgetExhausted, StrayCall
from ousast.models.model import Model
from ousast.models.routing import Assignment, Routes


def budget(usd, price=(1, 0.1, 1.25, 4), settled=None):
    model = Model("m", "m", "openai-chat", "http://127.0.0.1", None, 128_000, 16_000, Rates(*price))
    return Budget(Routes({"agents": Assignment(model)}, Ceiling(usd)), lambda: settled or {}, print)


def work_until_broke(test, task="agents"):
    with suppress(BudgetExhausted):
        while True:
            conversation = test.conversation("int f(void);\n" * 100)
            with test.launch(task=task) as launch:
                for _ in range(6):
                    for call in launch.ask(conversation).tool_calls:
                        conversation.add_tool_result(call, "漢字 code " * 40)


@pytest.mark.parametrize("seed", range(10))
def test_the_providers_bill_never_passes_a_ceiling_and_the_ledger_agrees_with_it(seed):
    result = one_run(seed)
    assert 0 < result.share_of_ceiling <= 1
    assert result.wrong_launches == 0


def test_a_ceiling_holds_when_every_byte_is_a_token(rig):
    test = rig(Call("read", ref="f"), ceiling={"tokens": 60_000}, bytes_per_token=1)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work_until_broke, [test] * 16))
    assert 50_000 < test.provider.bill.tokens == test.ledger.spent().tokens <= 60_000


@pytest.mark.parametrize("ceiling", [{"tokens": 20_000}, {"usd": 0.02}])
def test_a_small_ceiling_is_nearly_all_put_to_work(rig, ceiling):
    test = rig(Call("read", ref="f"), ceiling=ceiling)
    work_until_broke(test)
    bill = test.provider.bill
    assert 0.65 < bill.tokens / ceiling.get("tokens", math.inf) + bill.usd / ceiling.get("usd", math.inf) <= 1
    limits = [request["max_tokens"] for request in test.provider.requests]
    assert OUTPUT_FLOOR <= limits[-1] < limits[0]


def test_a_task_stops_at_its_own_ceiling_and_all_at_the_runs_with_one_warning_each(rig):
    test = rig(Call("read", ref="f"), ceiling={"calls": 15}, edit=lambda text: text + "[budgets.agents]\ncalls = 10")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work_until_broke, [test] * 4))
    assert test.provider.bill.calls == 10
    work_until_broke(test, "verify")
    assert test.provider.bill.calls == 15
    of_task, of_run = test.said
    assert of_task.startswith("Warning: 80% of the budget of the task agents is spent")
    assert of_run == "Warning: 80% of the budget is spent (12 of 15 calls)"


def test_a_task_without_a_model_fails_loudly_if_it_calls_one(rig):
    test = rig(Say("Hi"))
    with pytest.raises(StrayCall, match="fuzz"):
        test.ask(task="fuzz")
    assert test.provider.requests == []


def test_calls_that_fit_run_together_once_the_first_has_warmed_the_cache(rig):
    together, arrivals = Barrier(3, timeout=10), []

    def script(_):
        arrivals.append(None)
        return Say(str(together.wait()) if arrivals[1:] else "first")

    test = rig(script, api="anthropic", delay=0.2)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda number: test.ask(test.conversation(str(number))).text, range(4))
    assert sorted(answers) == [*"012", "first"]
    assert sorted(row["tokens"]["cached_input"] > 0 for row in test.rows()) == [False, True, True, True]


def test_a_call_that_does_not_fit_waits_and_keeps_its_full_limit(rig):
    test = rig(Say("Hi"), ceiling={"tokens": 8000})
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: test.ask().text, range(8))) == ["Hi"] * 8
    assert {request["max_tokens"] for request in test.provider.requests} == {4 * OUTPUT_FLOOR}


@pytest.mark.parametrize("axis", Ceiling._fields)
def test_a_ceiling_of_zero_sends_nothing(rig, axis):
    test = rig(Say("Hi"), ceiling={axis: 0})
    with pytest.raises(BudgetExhausted):
        test.ask()
    assert test.provider.requests == []


def test_input_is_reserved_at_the_price_of_a_cache_write():
    with budget(5).reserve("agents", 1000) as worst:
        assert worst.usd == pytest.approx((1000 * 1.25 + 16_000 * 4) / 1e6)


def test_a_free_model_fits_under_any_dollar_ceiling():
    with budget(0, price=(0, 0, 0, 0)).reserve("agents", 1000) as worst:
        assert (worst.usd, worst.tokens.output) == (0, 16_000)


def test_unpriced_spend_of_a_task_that_the_resumed_run_lacks_is_no_obstacle():
    spent = budget(1, settled={Spender("triage", "gone"): Bill.of_call(Tokens(input=1000), None)})
    with spent.reserve("agents", 1000) as worst:
        assert worst.tokens.output == 16_000


def test_spend_from_before_a_model_had_a_price_still_counts():
    spent = budget(1, settled={Spender("agents", "m"): Bill.of_call(Tokens(input=800_000), None)})
    with pytest.raises(BudgetExhausted), spent.reserve("agents", 1000):
        pass
