from itertools import product
from statistics import mean

import pytest

from ousast.meter.base import Count
from ousast.meter.meter import CachedPart

MARKED = ("api.anthropic.com", "claude-opus-5-5")
AUTOMATIC = ("api.openai.com", "gpt-5.5")
LOCAL = ("127.0.0.1", "mystery")


def prose(size):
    return Count(prose=size, messages=1 + size // 1000)


def never_undercounts(learner):
    return all(learner.estimate(count).upper >= learner.truth(count) for count in map(prose, (3_000, 20_000, 60_000)))


def small_prompt_error(learner, hit):
    """After a chat of prompts of one size, which cannot tell slope from overhead by themselves."""
    for _ in range(25):
        learner.answer(prose(20_000), hit)
    return learner.error(prose(2_000))


def test_clean_hits_on_marks_improve_small_prompts(pupil):
    helped, plain = (pupil(overhead=1_000, key=MARKED) for _ in range(2))
    hit = CachedPart(round(helped.truth(prose(4_000))), [prose(4_000), prose(19_000)])
    assert small_prompt_error(helped, hit) < 0.03 < small_prompt_error(plain, None)
    assert helped.meter.replies(helped.key) == 25


@pytest.mark.parametrize("key", [AUTOMATIC, LOCAL])
def test_an_automatic_cache_improves_small_prompts_once_confident(pupil, key):
    helped, plain = (pupil(ratio=1.05, overhead=700, key=key) for _ in range(2))
    block = 128 if key == AUTOMATIC else 1
    hit = CachedPart(round(helped.truth(prose(9_000))) // block * block, [prose(9_000)])
    assert small_prompt_error(helped, hit) < small_prompt_error(plain, None) - 0.01


@pytest.mark.parametrize(
    ("key", "read", "candidates"),
    [
        (MARKED, 13_300, [10_000, 10_100]),
        (MARKED, 8_000, [1_000, 19_000]),
        (MARKED, 40_000, [30_000]),
        (MARKED, 0, [100]),
        (AUTOMATIC, 1_536, [1_000]),
        (AUTOMATIC, 12_800, [18_000]),
    ],
    ids=["two marks fit", "no mark fits", "more than the prompt", "a miss", "not confident", "ran short"],
)
def test_a_hit_that_cannot_be_placed_teaches_nothing(pupil, key, read, candidates):
    offered, plain = pupil(key=key), pupil(key=key)
    hit = CachedPart(read, [*map(prose, candidates)])
    assert small_prompt_error(offered, hit) == small_prompt_error(plain, None)


@pytest.mark.parametrize(("ratio", "overhead"), [(1.0, 0), (1.3, 400), (1.7, 1_400)])
def test_hits_on_older_marks_never_push_a_bound_under_the_truth(pupil, ratio, overhead):
    for seed, (spacing, between, trailing) in enumerate(product((300, 1_500, 5_000), (0, 0.5), (0, 300))):
        learner = pupil(seed, ratio, overhead + trailing, key=MARKED)
        marks = [20_000 - spacing * back for back in (1, 2, 3)]
        for _ in range(25):
            end = learner.random.choice(marks) - learner.random.choice((0, round(between * spacing)))
            read = round(learner.truth(prose(end))) - trailing
            learner.answer(prose(20_000), CachedPart(read, [*map(prose, marks)]))
            assert never_undercounts(learner), (spacing, between, trailing)


@pytest.mark.parametrize(("key", "growth"), [*product((AUTOMATIC, LOCAL), (0, 700))])
def test_an_automatic_cache_that_runs_short_never_pushes_a_bound_under_the_truth(pupil, key, growth):
    errors = []
    for seed in range(8):
        learner = pupil(seed, ratio=1.15, overhead=600, key=key)
        for turn in range(30):
            shared = 12_000 + growth * turn
            end = shared - learner.random.choice((0, learner.random.randint(200, 6_000)))
            read = round(learner.truth(prose(end))) // 128 * 128
            learner.answer(prose(shared + 3_000), CachedPart(read, [prose(shared)]))
            assert never_undercounts(learner)
        errors.append(learner.error(prose(20_000)))
    assert mean(errors) < 0.01
