import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Barrier

import pytest

from benchmarks.scripted_provider import BrokenStream, Call, HttpError, NoUsage, Say
from ousast.errors import UsageError
from ousast.models.budget import OUTPUT_FLOOR, Budget, Ceiling, ceiling_for
from ousast.models.config import Model
from ousast.models.failures import BudgetExhausted, ProviderError
from ousast.models.prices import Rates
from ousast.models.usage import Bill, Tokens

PRICED = Model("m", "m", "openai-chat", "http://127.0.0.1", None, 128_000, 16_000, Rates(1, 0.1, 1.25, 4))
UNPRICED = replace(PRICED, price=None)


def work_until_broke(test, agent=1):
    with suppress(BudgetExhausted):
        while True:
            conversation = test.conversation("int f(void);\n" * 100)
            with suppress(ProviderError), test.launch(agent) as launch:
                for _ in range(6):
                    for call in launch.ask(conversation).tool_calls:
                        conversation.add_tool_result(call, "漢字 code " * 40)


def test_defaults():
    assert ceiling_for(PRICED, None, None) == (5, None)
    assert ceiling_for(UNPRICED, None, None) == (None, 800_000)
    assert ceiling_for(PRICED, None, 10) == (None, 10)
    assert ceiling_for(PRICED, 0, 10) == (0, 10)


@pytest.mark.parametrize(
    "arguments",
    [(PRICED, -1, None), (PRICED, math.nan, 1), (PRICED, math.inf, 1), (PRICED, 1, -1), (UNPRICED, 1, 1)],
)
def test_ceilings_that_cannot_hold_are_refused(arguments):
    with pytest.raises(UsageError, match="--max-"):
        ceiling_for(*arguments)


@pytest.mark.parametrize("seed", range(6))
def test_the_providers_bill_never_passes_a_ceiling(rig, monkeypatch, seed):
    monkeypatch.setattr("ousast.models.client.FIRST_BACKOFF_SECONDS", 0)
    chance = random.Random(seed)
    steps = [Call("read", ref="f")] * 6 + [Say("essay " * 1000), HttpError(500)]
    if seed >= 2:
        steps += [BrokenStream(), NoUsage(Say("essay " * 1000))]
    ceiling = {"max_usd": 0.1} if seed % 2 else {"max_tokens": 60_000}
    test = rig(lambda _: chance.choice(steps), bytes_per_token=1, **ceiling)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda agent: work_until_broke(test, agent), range(16)))
    bill, spent = test.provider.bill, test.ledger.spent()
    assert bill.tokens <= spent.tokens <= ceiling.get("max_tokens", math.inf)
    assert bill.usd - 1e-9 <= spent.usd <= ceiling.get("max_usd", math.inf)
    assert sum(row["calls"] for row in test.rows()) == spent.calls == bill.calls > 0
    assert spent.estimated or spent.tokens == bill.tokens
    assert [row["outcome"] for row in test.rows()].count("budget") == 16


@pytest.mark.parametrize("ceiling", [{"max_tokens": 20_000}, {"max_usd": 0.02}])
def test_a_small_ceiling_is_nearly_all_put_to_work(rig, ceiling):
    test = rig(Call("read", ref="f"), **ceiling)
    work_until_broke(test)
    bill = test.provider.bill
    assert 0.65 < bill.tokens / ceiling.get("max_tokens", math.inf) + bill.usd / ceiling.get("max_usd", math.inf) <= 1
    limits = [request["max_tokens"] for request in test.provider.requests]
    assert OUTPUT_FLOOR <= limits[-1] < limits[0]


def test_calls_that_fit_run_together(rig):
    together = Barrier(4, timeout=10)
    test = rig(lambda _: Say(str(together.wait())))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: test.ask().text, range(4))) == list("0123")


def test_a_call_that_does_not_fit_waits_and_keeps_its_full_limit(rig):
    test = rig(Say("Hi"), max_tokens=4000)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: test.ask().text, range(8))) == ["Hi"] * 8
    assert {request["max_tokens"] for request in test.provider.requests} == {4 * OUTPUT_FLOOR}


@pytest.mark.parametrize("ceiling", [{"max_usd": 0}, {"max_tokens": 0}])
def test_a_ceiling_of_zero_sends_nothing(rig, ceiling):
    test = rig(Say("Hi"), **ceiling)
    with pytest.raises(BudgetExhausted):
        test.ask()
    assert test.provider.requests == []


def test_input_is_reserved_at_the_price_of_a_cache_write():
    with Budget(PRICED, Ceiling(5, None), Bill).reserve(1000) as worst:
        assert worst.usd == pytest.approx((1000 * 1.25 + 16_000 * 4) / 1e6)


def test_a_free_model_fits_under_any_dollar_ceiling():
    with Budget(replace(PRICED, price=Rates(0, 0, 0, 0)), Ceiling(0, None), Bill).reserve(1000) as worst:
        assert (worst.usd, worst.tokens.output) == (0, 16_000)


def test_spend_from_before_a_model_had_a_price_still_counts():
    budget = Budget(PRICED, Ceiling(1, None), lambda: Bill.of_call(Tokens(input=800_000), None))
    with pytest.raises(BudgetExhausted), budget.reserve(1000):
        pass
