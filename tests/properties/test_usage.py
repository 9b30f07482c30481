"""Every provider's way of stating one call gives the same bill, and no damage gives an impossible one."""

import random

import pytest

from ousast.meter.usage import read_usage
from ousast.models.billing import Rates, bill_for
from tests.properties.damage import with_junk

PRICE = Rates(input=3, cached_input=0.3, cache_write=3.75, output=15)


def statements(fresh, read, written, said, thought):
    prompt, output = fresh + read + written, said + thought
    for sent, received in (("prompt", "completion"), ("input", "output")):
        yield {
            "usage": {
                f"{sent}_tokens": prompt,
                f"{received}_tokens": output,
                "total_tokens": prompt + output,
                f"{sent}_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
                f"{received}_tokens_details": {"reasoning_tokens": thought},
            }
        }
    cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    yield {"usage": {"input_tokens": fresh, "output_tokens": output, **cached}}
    if not written:
        counts = {"prompt": prompt, "cachedContent": read, "candidates": said, "thoughts": thought}
        counts["total"] = prompt + output
        yield {"usageMetadata": {f"{name}TokenCount": count for name, count in counts.items() if count}}
        yield {"prompt_eval_count": prompt, "prompt_eval_cached_count": read, "eval_count": output}
    if output and not written:  # From llama.cpp, an output of zero is not believed.
        yield {"timings": {"cache_n": read, "prompt_n": fresh, "predicted_n": output}}


def calls(chance, number):
    for _ in range(number):
        yield chance.randint(1, 10**5), *(chance.choice((0, 1, chance.randrange(10**5))) for _ in range(4))


def test_one_call_costs_the_same_in_every_providers_words():
    for fresh, read, written, said, thought in calls(random.Random(1), 200):
        usd = (3 * fresh + 0.3 * read + 3.75 * written + 15 * (said + thought)) / 1e6
        for statement in statements(fresh, read, written, said, thought):
            bill = bill_for(PRICE, read_usage(statement))
            assert (bill.all_tokens, bill.usd) == (fresh + read + written + said + thought, pytest.approx(usd))


def test_damaged_counts_are_disbelieved_or_still_add_up():
    chance, believed = random.Random(2), 0
    for call in calls(chance, 500):
        for statement in statements(*call):
            if bill := bill_for(PRICE, read_usage(with_junk(chance, statement))):
                believed += 1
                assert all(count is None or (type(count) is int and 0 <= count < 10**6) for count in bill.tokens)
                assert (bill.tokens.reasoning or 0) <= bill.tokens.output
                assert bill.prompt > 0
    assert believed > 100
