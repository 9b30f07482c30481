import math

import pytest

from ousast.errors import UsageError
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.jobs import TIERS, ModelJob
from ousast.models.routing import route

JOBS = (ModelJob.AGENTS, ModelJob.VERIFY, ModelJob.RECIPE)
MODELS = """
[models]
big = { base_url = "http://127.0.0.1:1", price = { input = 4, output = 20 } }
small = { base_url = "http://127.0.0.1:1", price = { input = 1, output = 2 } }
local = { base_url = "http://127.0.0.1:1" }
"""


@pytest.fixture
def routes(tmp_path):
    def make(named, more="", **asked):
        (tmp_path / "config.toml").write_text(MODELS + more)
        return route(load_config(tmp_path / "config.toml"), named, Ceiling(**asked), JOBS)

    return make


def names(routes):
    return {task: assignment.model.name for task, assignment in routes.tasks.items()}


def test_every_job_has_a_tier():
    """A launch takes a ModelJob, which mypy checks, and one for any other Task is a stray call."""
    assert set(TIERS) == set(ModelJob)


def test_the_named_model_serves_every_tier_that_the_config_leaves_out(routes):
    assert names(routes("big")) == dict.fromkeys(JOBS, "big")
    tiers = '[tiers]\nstrong = "big"\ncheap = "small"'
    assert names(routes("local", tiers)) == {"agents": "local", "verify": "local", "recipe": "small"}
    assert names(routes("strong", tiers)) == {"agents": "big", "verify": "big", "recipe": "small"}


def test_default_ceilings(routes):
    assert routes("big").ceiling == (5, None, None)
    assert routes("local").ceiling == (None, 800_000, None)
    assert routes("big", '[tiers]\ncheap = "local"').ceiling == (5, 800_000, None)
    assert routes("big", calls=3).ceiling == (5, None, 3)
    assert routes("big", tokens=10).ceiling == (None, 10, None)


@pytest.mark.parametrize(
    ("named", "more", "asked", "complaint"),
    [
        ("big", "", {"usd": -1}, "--max-usd must"),
        ("big", "", {"usd": math.nan}, "--max-usd must"),
        ("big", "", {"calls": -1}, "--max-calls must"),
        ("local", "", {"usd": 1}, "`price = .* or use --max-tokens"),
        ("big", '[tiers]\ncheap = "local"', {"usd": 1}, "`local` has no price"),
        ("local", "[budgets.verify]\nusd = 1", {}, "`local` has no price"),
        ("big", "[budgets.verify]\nusd = inf", {}, "budgets.verify.usd` must be a finite"),
        ("big", "[budgets.agent]\nusd = 1", {}, "Did you mean `agents`"),
        ("big", '[tiers]\ncheap = "smal"', {}, "Did you mean `small`"),
    ],
)
def test_routes_that_cannot_hold_are_refused(routes, named, more, asked, complaint):
    with pytest.raises(UsageError, match=complaint):
        routes(named, more, **asked)
