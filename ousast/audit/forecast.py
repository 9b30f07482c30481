"""Forecasts what an audit may cost, before anything is built or spent."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import reduce
from statistics import quantiles
from typing import NamedTuple

from ousast.agents import session
from ousast.agents.model_plan import ModelPlan
from ousast.audit.plan import CANDIDATES, Plan
from ousast.meter.base import Count
from ousast.meter.cache import Planner, rules_for
from ousast.meter.meter import Meter
from ousast.models.billing import Bill, Ceiling, Tokens, prompt_tokens, total
from ousast.models.conversation import Conversation
from ousast.models.conversation_size import count_opening, meter_key
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.meter_files import load_meter
from ousast.models.model import Model
from ousast.models.routing import Routes
from ousast.runs.attribution import Row, past_launches
from ousast.sandbox.local import Sandbox
from ousast.workspace import Target

_ENOUGH_HISTORY = 10


class _Shape(NamedTuple):
    """The assumed size of a model session, for a forecast.

    It has a number of turns, and the tokens in its first message (`card`), in each reply and in each tool result.
    """

    card: int
    turns: int
    reply: int
    result: int


_SESSIONS = _Shape(card=200, turns=1, reply=20, result=0), _Shape(card=2_500, turns=40, reply=1_500, result=800)
_HUNTS = _Shape(card=100, turns=1, reply=20, result=0), _Shape(card=3_500, turns=12, reply=1_000, result=800)
_TRIAGE = _Shape(card=100, turns=1, reply=5, result=0), _Shape(card=3_500, turns=1, reply=1_000, result=0)
_MANY = 1e6
"""A number of sessions that stands for no limit. Without --iterations, agents work until cards or budget run out."""


class ExpectedCost(NamedTuple):
    usd: float | None
    tokens: int
    calls: int

    def times(self, sessions: float) -> "ExpectedCost":
        return ExpectedCost(
            self.usd and self.usd * sessions, round(self.tokens * sessions), round(self.calls * sessions)
        )

    def within(self, ceiling: Ceiling) -> "ExpectedCost":
        """Scale the cost down until it fits under the ceiling."""
        shares = (most / used for most, used in zip(ceiling, self, strict=True) if most is not None and used)
        return self.times(min([1, *shares]))

    def plus(self, other: "ExpectedCost") -> "ExpectedCost":
        usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        return ExpectedCost(usd, self.tokens + other.tokens, self.calls + other.calls)


class JobForecast(NamedTuple):
    """The cost of one model session of one kind, such as triage, and how many such sessions the audit may have."""

    job: ModelJob
    short: ExpectedCost
    long: ExpectedCost
    """`short` and `long` are the costs of one short and of one long session."""
    basis: str
    """A phrase that tells the user where the two costs come from."""
    fewest: float
    most: float


class Forecast(NamedTuple):
    model_plan: ModelPlan | None
    stages: list[JobForecast]

    @property
    def low(self) -> ExpectedCost:
        return self._total(lambda stage: stage.short.times(stage.fewest))

    @property
    def high(self) -> ExpectedCost:
        return self._total(lambda stage: stage.long.times(stage.most))

    def lines(self) -> Iterator[str]:
        if not self.model_plan:
            yield "Forecast: $0. No model would be called."
            return
        yield f"{self.model_plan}."
        yield f"Forecast: {_range(self.low, self.high)}."
        for job, short, long, basis, fewest, most in self.stages:
            count = f"{fewest:,} or more" if most == _MANY else f"{most:,}" if fewest else f"up to {most:,}"
            yield f"  {job}: {count} at {_range(short, long)} each, {basis}"
        yield "Nothing was built, run or spent."

    def as_json(self) -> dict[str, object]:
        return {
            "models": self.model_plan.names if self.model_plan else {},
            "ceiling": self.model_plan and self.model_plan.routes.ceiling._asdict(),
            "low": self.low._asdict(),
            "high": self.high._asdict(),
            "each": {
                stage.job: {"short": stage.short._asdict(), "long": stage.long._asdict()} for stage in self.stages
            },
        }

    def _total(self, of: Callable[[JobForecast], ExpectedCost]) -> ExpectedCost:
        routes = self.model_plan.routes if self.model_plan else Routes({}, Ceiling())
        costs = (of(stage).within(routes.tasks[stage.job].ceiling) for stage in self.stages)
        return reduce(ExpectedCost.plus, costs, ExpectedCost(0.0, 0, 0)).within(routes.ceiling)


def forecast(target: Target, plan: Plan, model_plan: ModelPlan | None, *, isolated: bool) -> Forecast:
    if not model_plan:
        return Forecast(None, [])
    rows, meter, stages = past_launches(target.workspace).rows, load_meter(target.workspace), []

    def add(job: ModelJob, opening: Conversation, shapes: Sequence[_Shape], fewest: float, most: float) -> None:
        if assignment := model_plan.routes.tasks.get(job):
            short, long = (_simulate(shape, opening, assignment.model, meter) for shape in shapes)
            turns = shapes[-1].turns
            assumed = short, long, "assuming up to 1 turn" if turns == 1 else f"assuming up to {turns} turns"
            stages.append(JobForecast(job, *_from_history(rows, job, assignment.model) or assumed, fewest, most))

    sessions = model_plan.agents * (model_plan.iterations or 1)
    add(ModelJob.AGENTS, session.new_conversation(), _SESSIONS, sessions, sessions if model_plan.iterations else _MANY)
    if CANDIDATES in plan.tasks:
        from ousast.audit.review_tasks import hunts_ahead  # A tree of only C has no use for these imports.
        from ousast.review import hunt, triage

        hunts = hunts_ahead(target, plan, Sandbox(target.folder / "jobs", isolated=isolated))
        add(ModelJob.TRIAGE, triage.new_conversation(), _TRIAGE, 0, hunts)
        for job in PASSES:
            is_certain = job is not ModelJob.HUNT_C and ModelJob.TRIAGE not in plan.tasks
            add(job, hunt.new_conversation(), _HUNTS, hunts if is_certain else 0, hunts)
    return Forecast(model_plan, stages)


def _from_history(rows: Sequence[Row], job: ModelJob, model: Model) -> tuple[ExpectedCost, ExpectedCost, str] | None:
    """Return the costs of a short and a long past session of this job and model, and a phrase that says so.

    Return None if the ledger has too few. A session that went on in a fresh context has several rows, and counts once.
    """
    earlier: dict[tuple[str, int], Bill] = {}
    continued_from: dict[tuple[str, str], tuple[str, int]] = {}
    for place, row in enumerate(rows):
        if (row.task, row.model) == (job, model.name) and row.bill.calls and not row.bill.estimated:
            first = continued_from.pop((row.run, row.agent), (row.run, place))
            earlier[first] = earlier.get(first, Bill()).plus(row.bill)
            if row.continued:
                continued_from[row.run, row.agent] = first
    if len(earlier) < _ENOUGH_HISTORY:
        return None
    costs = [_cost(bill) for bill in earlier.values()]
    return _percentile(costs, 0), _percentile(costs, -1), f"the 10th to 90th percentile of {len(costs)} earlier ones"


def _simulate(shape: _Shape, opening: Conversation, model: Model, meter: Meter) -> ExpectedCost:
    """Return what a session of this assumed size would cost, allowing for the provider's prompt cache."""
    key = meter_key(model)
    planner, bills = Planner(rules_for(key)), []
    count = count_opening(opening)
    boundaries = [(b"", meter.estimate(key, count).midpoint)]
    for turn in range(shape.turns):
        count = count.plus(Count(code=shape.reply + shape.result if turn else shape.card, messages=1))
        boundaries.append((b"", min(meter.estimate(key, count).midpoint, model.context)))
        read, write, fresh, _ = planner.predict(boundaries, now=0)
        planner.sent(boundaries, now=0)
        tokens = Tokens(fresh, read, write, min(shape.reply, model.max_output))
        rates = model.price.rates(prompt_tokens(tokens), datetime.now(UTC)) if model.price else None
        bills.append(Bill.of_call(tokens, rates and rates.charge(tokens)))
    return _cost(total(bills))


def _cost(bill: Bill) -> ExpectedCost:
    return ExpectedCost(bill.usd, bill.all_tokens, bill.calls)


def _percentile(costs: list[ExpectedCost], decile: int) -> ExpectedCost:
    def of(values: list[float]) -> float:
        return quantiles(values, n=10, method="inclusive")[decile]

    priced = [cost.usd for cost in costs if cost.usd is not None]
    usd = of(priced) if len(priced) == len(costs) else None
    return ExpectedCost(usd, round(of([cost.tokens for cost in costs])), round(of([cost.calls for cost in costs])))


def _range(low: ExpectedCost, high: ExpectedCost) -> str:
    dollars = "no price" if low.usd is None or high.usd is None else f"${low.usd:.4f} to ${high.usd:.4f}"
    return f"{dollars}, {low.tokens:,} to {high.tokens:,} tokens"
