import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ousast.errors import CannotRun
from ousast.meter.base import Count
from ousast.meter.document import dump, parse
from ousast.meter.meter import CachedPart, ModelKey
from ousast.models.meter_files import load_meter, meter_path, save_meter
from ousast.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "logs").mkdir()
    return Workspace(tmp_path)


def test_a_saved_meter_estimates_as_before(pupil, workspace):
    learner = pupil().taught(30)
    save_meter(workspace, learner.meter)
    prompt = learner.prompt()
    assert load_meter(workspace).estimate(learner.key, prompt) == learner.estimate(prompt)


def test_whatever_the_meter_is_told_it_stays_usable_and_can_be_read_back(pupil):
    for seed in range(12):
        learner = pupil(seed, key=("api.anthropic.com", "claude-x"))
        chance = learner.random
        for _ in range(30):
            sizes = [round(10 ** chance.uniform(-1, 6)) for _ in Count._fields]
            count = Count(*sizes)._replace(incomplete=False)
            reported = round(count.total * chance.choice((0.5, 1, 2, 50)))
            for _ in range(chance.randint(1, 5)):
                learner.meter.learn(learner.key, count, reported, CachedPart(reported - 1, [count]))
            assert 0 <= learner.estimate(count).midpoint <= learner.estimate(count).upper
            assert parse(dump(learner.meter.models()).encode()).dropped == []


def test_endless_identical_prompts_do_not_wind_the_fit_up(pupil):
    learner = pupil(noise=0)
    for _ in range(2_000):
        learner.answer(Count(code=500_000, messages=9))
    assert parse(dump(learner.meter.models()).encode()).dropped == []


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["family"], "constructor"),
        (["prompt"], "text"),
        (["replies"], -1),
        (["replies"], True),
        (["fits"], []),
        (["fits", 0], None),
        (["fits", 0, "wander"], -0.1),
        (["fits", 0, "wander"], float("nan")),
        (["fits", 1, "weights", 0], 99),
        (["fits", 1, "weights", 0], "1"),
        (["fits", 1, "weights", 0], 10**400),
        (["fits", 0, "covariance", 0, 1], 0.001),
        (["fits", 0, "covariance"], [[0.01, 9, 0], [9, 1, 0], [0, 0, 1]]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_entry_is_dropped_by_name(pupil, place, value):
    learner = pupil().taught(3)
    pupil(key=("host.test", "sound"), meter=learner.meter).taught(3)
    document = json.loads(dump(learner.meter.models()))
    spoiled = document["models"][0]
    for step in place[:-1]:
        spoiled = spoiled[step]
    spoiled[place[-1]] = value
    models, [complaint] = parse(json.dumps(document).encode())
    assert [*models] == [ModelKey("host.test", "sound")]
    assert complaint.startswith("mystery at host.test ")


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff{", b"[" * 100_000, b"[]", b'{"version": true, "models": []}', b'{"version": 1, "models": [7]}'],
    ids=range(6),
)
def test_a_damaged_file_stops_nothing_and_is_kept(pupil, workspace, content):
    meter_path(workspace).write_bytes(content)
    warnings = []
    save_meter(workspace, pupil(meter=load_meter(workspace, warnings.append)).taught(1).meter, warnings.append)
    [copy] = workspace.logs.glob("meter.damaged-*")
    assert (copy.read_bytes(), len(warnings)) == (content, 2)
    assert load_meter(workspace, pytest.fail).models()


def test_a_file_that_cannot_be_opened_stops_nothing(pupil, workspace):
    meter_path(workspace).mkdir()
    warnings = []
    save_meter(workspace, pupil(meter=load_meter(workspace, warnings.append)).taught(1).meter, warnings.append)
    assert len(warnings) == 2


def test_a_newer_file_is_refused_and_left_alone(pupil, workspace):
    meter_path(workspace).write_text('{"version": 2}')
    with pytest.raises(CannotRun, match="newer ousast"):
        load_meter(workspace)
    with pytest.raises(CannotRun, match="newer ousast"):
        save_meter(workspace, pupil().taught(1).meter)
    assert meter_path(workspace).read_text() == '{"version": 2}'


def test_audits_that_save_at_once_lose_nothing(pupil, workspace):
    save_meter(workspace, pupil(key=("host.test", "0")).taught(2).meter)
    meters = [pupil(key=("host.test", str(n)), meter=load_meter(workspace)).taught(3).meter for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(save_meter, [workspace] * 6, meters))
    assert [load_meter(workspace).replies(ModelKey("host.test", str(n))) for n in range(6)] == [5, 3, 3, 3, 3, 3]
