import pytest

from ousast.meter.base import Count
from ousast.meter.cache import Mode, Planner, Prediction, rules_for
from ousast.meter.meter import ModelKey
from ousast.meter.usage import Usage
from ousast.models.billing import Rates, savings
from ousast.models.conversation_size import first_kept, rollover_pays

CLAUDE = rules_for(ModelKey("api.anthropic.com", "claude-sonnet-5"))
OLD_GPT = rules_for(ModelKey("api.openai.com", "gpt-5.5"))
DEEPSEEK = rules_for(ModelKey("api.deepseek.com", "deepseek-flash"))
RATES = Rates(input=2, cached_input=0.2, cache_write=2.5, output=10)


def prompt(letters, each=2_000):
    return [(letter.encode(), each * place) for place, letter in enumerate(letters, 1)]


def planner(rules, *sent):
    """Having sent these, a second apart from time 0."""
    result = Planner(rules)
    for now, letters in enumerate(sent):
        result.sent(prompt(letters), now)
    return result


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (("api.anthropic.com", "claude-opus-5-5"), (Mode.BREAKPOINTS, 512, 300)),
        (("api.anthropic.com", "claude-sonnet-5-20260601"), (Mode.BREAKPOINTS, 1024, 300)),
        (("api.anthropic.com", "claude-3-7-sonnet"), (Mode.BREAKPOINTS, 1024, 300)),
        (("openrouter.ai", "anthropic/Claude-Haiku-4.5"), (Mode.BREAKPOINTS, 4096, 300)),
        (("api.openai.com", "gpt-5.6"), (Mode.BREAKPOINTS, 1024, 1800)),
        (("openrouter.ai", "openai/gpt-6-luna"), (Mode.BREAKPOINTS, 1024, 600)),
        (("api.openai.com", "gpt-5.4-mini"), (Mode.PREFIX, 1024, 300)),
        (("generativelanguage.googleapis.com", "gemini-2.5-pro"), (Mode.PREFIX, 2048, 300)),
        (("generativelanguage.googleapis.com", "gemini-4-argon"), (Mode.PREFIX, 4096, 300)),
        (("api.deepseek.com", "deepseek-flash"), (Mode.REQUESTS, 0, 3600)),
        (("openrouter.ai", "deepseek/deepseek-flash", "Another"), (Mode.PREFIX, 0, 300)),
        (("127.0.0.1", "claude-lookalike"), (Mode.PREFIX, 0, 300)),
        (("ollama", "qwen3"), (Mode.PREFIX, 0, 300)),
    ],
)
def test_rules(key, expected):
    assert rules_for(ModelKey(*key))[:3] == expected


def test_marks_read_what_earlier_requests_wrote():
    assert planner(CLAUDE).predict(prompt("sa"), 0) == (0, 4_000, 0, 0)
    session = planner(CLAUDE, "sa", "sabc")
    assert session.predict(prompt("sabcd"), 101) == (8_000, 2_000, 0, 200)
    assert session.predict(prompt("sabx"), 101).read == 4_000
    assert session.predict(prompt("sx"), 101).read == 2_000
    assert session.predict(prompt("xabc"), 101).read == 0
    assert session.predict(prompt("sabcd"), 301) == (0, 10_000, 0, 0)


def test_a_mark_looks_back_only_so_far():
    session = planner(CLAUDE, "sa")
    assert [session.predict(prompt("sa" + "b" * added), 1).read for added in (19, 20)] == [4_000, 2_000]


def test_a_short_or_empty_prompt_is_not_cached():
    session = planner(CLAUDE, "")
    assert session.predict([], 0) == (0, 0, 0, 0)
    session.sent(prompt("sa", 300), 0)
    assert session.predict(prompt("sab", 300), 1) == (0, 0, 900, 0)


def test_a_prefix_cache_reads_whole_blocks_up_to_the_first_change():
    assert planner(OLD_GPT, "sabc").predict(prompt("sabx"), 1) == (5_888, 0, 2_112, 299)


def test_deepseek_reads_only_whole_earlier_requests():
    session = planner(DEEPSEEK, "sab")
    assert [session.predict(prompt(letters), 1).read for letters in ("sabc", "sax")] == [5_952, 0]


def test_savings_are_net_of_the_write_premium():
    assert savings(Usage(prompt=100), RATES) is None
    assert savings(Usage(cache_read=1_000_000), RATES) == pytest.approx(1.8)
    assert savings(Usage(cache_read=0, cache_write=3_000_000, cache_write_1h=1_000_000), RATES) == pytest.approx(-3)


def test_rolling_over_pays_only_if_the_cache_is_cold_or_many_turns_are_left():
    warm, cold = Prediction(50_000, 0, 0, 200), Prediction(0, 50_000, 0, 0)
    assert [rollover_pays(warm, 10_000, turns, CLAUDE, RATES) for turns in (0, 2, 3)] == [False, False, True]
    assert rollover_pays(warm, 10_000, 1, CLAUDE, RATES, cached_head=8_000)
    assert rollover_pays(cold, 10_000, 1, CLAUDE, RATES)
    assert not rollover_pays(warm, 10_000, 50, CLAUDE, Rates(0, 0, 0, 0))


def kept(units, limit):
    return first_kept(Count(prose=100), [Count(code=10)] * units, 4, limit, lambda count: 2 * count.total)


def test_trimming_moves_in_steps_and_budgets_with_the_bound():
    assert [kept(units, 320) for units in range(13)] == [0] * 7 + [4] * 4 + [8] * 2


def test_trimming_breaks_a_step_before_it_gives_up():
    assert [kept(8, limit) for limit in (240, 220, 219)] == [6, 7, None]
    assert kept(0, 199) is None
