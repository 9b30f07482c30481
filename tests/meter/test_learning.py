from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import pytest

from ousast.meter.base import Count
from ousast.meter.families import family_of
from ousast.meter.meter import Meter, Seen

PROBE = Count(prose=7_000, code=13_000, messages=22)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ({"noise": 0.02}, {}),
        ({"ratio": 2.0}, {}),
        ({"ratio": 1.35, "key": ("host.test", "gpt-6-luna")}, {}),
        ({"overhead": 1_200}, {"size": 200}),
        ({"messages": 9}, {"size": 3_000, "messages": 300}),
    ],
    ids=["normal noise", "twice as dense", "above its family", "far smaller prompts", "many short messages"],
)
def test_the_bound_covers_fresh_prompts_from_the_first_reply_on(pupil, model, shape):
    covered = {replies: [] for replies in range(12)}
    for seed in range(200):
        learner = pupil(seed, **model)
        for outcomes in covered.values():
            outcomes.append(learner.covers(learner.prompt(**shape)))
            learner.answer()
    assert min(map(mean, covered.values())) >= 0.97


@pytest.mark.parametrize("noise", [0.05, 0.10])
def test_wandering_reports_are_covered_on_small_prompts_seed_by_seed(pupil, noise):
    for seed in range(30):
        learner = pupil(seed, noise=noise).taught(30)
        assert mean(learner.covers(learner.prompt(1_000)) for _ in range(40)) >= 0.95, seed


@pytest.mark.parametrize("factor", [0.7, 0.9, 1.08, 1.35, 2.5])
def test_a_new_tokenizer_is_learned_within_15_replies(pupil, factor):
    for seed in range(8):
        learner = pupil(seed).taught(50)
        learner.ratio *= factor
        assert learner.taught(15).error(PROBE) < 0.02
        assert learner.covers(PROBE)


def test_a_slow_creep_is_tracked(pupil):
    for seed in range(4):
        learner = pupil(seed, ratio=1.2).taught(20)
        for _ in range(300):
            learner.ratio += 0.3 / 300
            assert learner.taught(1).error(PROBE) < 0.06


@pytest.mark.parametrize("reported", [400_000, 40_000, 13_000, 9_000, 0, -5, 10**400])
def test_a_wild_report_does_not_move_the_fit(pupil, reported):
    learner = pupil().taught(20)
    for _ in range(4):
        before = learner.estimate(PROBE)
        learner.meter.learn(learner.key, PROBE, reported)
        assert learner.estimate(PROBE) == before
        learner.answer()


def test_a_report_under_half_the_base_count_is_refused_however_often(pupil):
    learner = pupil()
    for _ in range(10):
        learner.meter.learn(learner.key, PROBE, PROBE.total // 2 - 1)
    assert learner.meter.replies(learner.key) == 0


def test_a_young_model_waits_for_three_alike_reports_far_above_its_bound(pupil):
    learner = pupil(ratio=6)
    learner.meter.learn(learner.key, PROBE, 5_000_000)
    assert [learner.taught(1).meter.replies(learner.key) for _ in range(4)] == [0, 0, 1, 2]
    assert learner.taught(5).error(PROBE) < 0.05


def test_a_prompt_with_an_image_is_marked_and_teaches_nothing(pupil):
    learner, pictured = pupil(), PROBE._replace(incomplete=True)
    learner.answer(pictured)
    assert learner.estimate(pictured).incomplete
    assert learner.meter.replies(learner.key) == 0


def test_estimates_never_go_below_four_fifths_of_the_base_count(pupil):
    assert pupil(ratio=0.6, overhead=0).taught(30).estimate(PROBE).midpoint == round(0.8 * PROBE.total)


def test_a_long_chat_of_near_identical_prompts_finds_slope_and_overhead(pupil):
    learner = pupil(overhead=900, noise=0.002)
    for turn in range(150):
        learner.answer(Count(prose=1_500 + 100 * turn, messages=2 + turn))
    assert learner.error(Count(prose=500, messages=2)) < 0.05
    assert learner.error(Count(prose=80_000, messages=800)) < 0.01


@pytest.mark.parametrize("model", ["mystery", "claude-opus-5-5", "gpt-6-luna"])
def test_a_young_bound_leaves_room_to_send(pupil, model):
    for seed in range(20):
        learner = pupil(seed, noise=0.1, key=("host.test", model))
        for _ in range(5):
            for size, most in ((2_000, 4), (10_000, 2.6), (200_000, 2.6)):
                midpoint, upper, _ = learner.estimate(learner.prompt(size))
                assert midpoint < upper <= most * midpoint
            learner.answer()


def test_on_a_new_model_a_third_of_the_window_fits(pupil):
    learner = pupil()
    assert all(learner.estimate(learner.prompt(window // 3)).upper < window for window in (8_192, 32_768, 128_000))


def test_the_fit_by_class_beats_one_ratio_on_prose_mixed_with_cjk(pupil):
    learner = pupil(ratio=1.0, cjk=1.2)
    for _ in range(60):
        share = learner.random.randint(0, 10_000)
        learner.answer(Count(prose=10_000 - share, cjk=share, messages=4))
    one_ratio, by_class = learner.meter.models()[learner.key].learners
    assert by_class.wander < one_ratio.wander / 3
    assert max(learner.error(Count(prose=10_000, messages=4)), learner.error(Count(cjk=10_000, messages=4))) < 0.02


@pytest.mark.parametrize("replies", [3, 60])
@pytest.mark.parametrize("unseen", [Count(cjk=9_000, messages=2), Count(code=9_000, digits=8_000, messages=2)])
def test_a_kind_of_text_that_was_never_seen_is_covered(pupil, replies, unseen):
    assert pupil(ratio=1.1, cjk=1.1, digits=1).taught(replies).covers(unseen)


def test_within_a_session_only_the_growth_is_in_doubt(pupil):
    learner = pupil(ratio=2.0, noise=0)
    grown, seen = PROBE.plus(learner.prompt(400, 2)), Seen(PROBE, learner.report(PROBE))
    assert learner.truth(grown) <= learner.estimate(grown, seen).upper < 1.05 * learner.truth(grown)
    assert learner.estimate(PROBE, seen).midpoint == seen.reported


@pytest.mark.parametrize("seen", [Seen(PROBE, 21), Seen(PROBE.plus(PROBE), 50_000)], ids=["truncated", "longer"])
def test_an_earlier_prompt_that_cannot_be_built_on_is_ignored(pupil, seen):
    assert pupil().estimate(PROBE, seen) == pupil().estimate(PROBE)


def test_upstreams_are_learned_apart_and_the_last_one_is_assumed(pupil):
    meter = Meter()
    first, second = (pupil(ratio=r, key=("openrouter.ai", "m", name), meter=meter) for r, name in ((1, "a"), (2, "b")))
    for latest in (first, second, first):
        assert latest.taught(5).error(PROBE) < 0.02
        assert meter.estimate(latest.key._replace(upstream=""), PROBE) == latest.estimate(PROBE)
    assert meter.replies(first.key._replace(upstream="")) == 10


@pytest.mark.parametrize(
    ("key", "ratio", "replies", "pooled"),
    [
        (("host.test", "claude-b"), 1.315, 40, True),
        (("host.test", "claude-b"), 1.285, 40, True),
        (("host.test", "claude-b"), 1.315, 14, False),
        (("host.test", "claude-b"), 1.4, 40, False),
        (("other.test", "claude-b"), 1.315, 40, False),
        (("host.test", "gemini-b"), 1.315, 40, False),
    ],
)
def test_only_twins_pool_and_pooling_never_narrows_the_bound(pupil, key, ratio, replies, pooled):
    learner = pupil(noise=0, key=("host.test", "claude-a")).taught(20)
    alone = learner.estimate(PROBE)
    pupil(ratio=ratio, noise=0, key=key, meter=learner.meter).taught(replies)
    assert (learner.estimate(PROBE).midpoint != alone.midpoint) == pooled
    assert learner.estimate(PROBE).upper >= alone.upper


def test_threads_lose_no_reply(pupil):
    learner = pupil(noise=0)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(learner.taught, [40] * 8))
    assert learner.meter.replies(learner.key) == 320


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("us.anthropic.Claude_Opus-5.5", "claude"),
        ("openai/gpt-6.2-sol", "openai"),
        ("o3-mini", "openai"),
        ("gpt2", "unknown"),
        ("models/gemini-4-argon", "gemini"),
        ("deepseek-v4-pro", "deepseek"),
        ("DeepSeek-R1-Distill-Qwen-7B", "qwen"),
        ("llama3.1:8b", "llama"),
        ("ollama/smol", "unknown"),
        ("devstral-small", "mistral"),
        ("constructor", "unknown"),
    ],
)
def test_families(model, family):
    assert family_of(model).name == family
