"""What an audit may cost, worked out before anything is built or spent."""

from collections.abc import Iterator
from datetime import UTC, datetime
from statistics import quantiles
from typing import NamedTuple

from ousast.agents import session
from ousast.audit.hiring import Hiring
from ousast.meter.base import Count
from ousast.meter.cache import Planner, rules_for
from ousast.meter.meter import Meter
from ousast.models.config import Model
from ousast.models.gauge import count_opening, meter_key
from ousast.models.jobs import Job
from ousast.models.meter_file import load_meter
from ousast.models.usage import Bill, Tokens, prompt_tokens, total
from ousast.plane.launches import past_launches
from ousast.workspace import Workspace

_ENOUGH_HISTORY = 10


class _Shape(NamedTuple):
    """A session, in base tokens."""

    card: int
    turns: int
    reply: int
    result: int


_SHORT = _Shape(card=200, turns=1, reply=20, result=0)
_LONG = _Shape(card=2_500, turns=40, reply=1_500, result=800)


class Cost(NamedTuple):
    usd: float | None
    tokens: int
    calls: int

    def times(self, sessions: float) -> "Cost":
        return Cost(self.usd and self.usd * sessions, round(self.tokens * sessions), round(self.calls * sessions))


class Forecast(NamedTuple):
    hiring: Hiring
    short: Cost
    long: Cost
    """Of one session."""
    basis: str

    @property
    def low(self) -> Cost:
        return self.short.times(min(self.hiring.agents * (self.hiring.iterations or 1), self._affordable(self.short)))

    @property
    def high(self) -> Cost:
        """Without a number of iterations, only the cards and the ceiling end the agents' work."""
        sessions = self._affordable(self.long)
        if self.hiring.iterations:
            sessions = min(sessions, self.hiring.agents * self.hiring.iterations)
        return self.long.times(sessions)

    def lines(self) -> Iterator[str]:
        yield f"{self.hiring}."
        yield f"Forecast: {_range(self.low, self.high)}."
        yield f"One session: {_range(self.short, self.long)}, {self.basis}."
        yield f"The ceiling buys {int(self._affordable(self.long)):,} to {int(self._affordable(self.short)):,} of them."
        yield "Nothing was built, run or spent."

    def as_json(self) -> dict[str, object]:
        return {
            "models": self.hiring.names,
            "ceiling": self.hiring.routes.ceiling._asdict(),
            "low": self.low._asdict(),
            "high": self.high._asdict(),
            "session": {"short": self.short._asdict(), "long": self.long._asdict(), "basis": self.basis},
        }

    def _affordable(self, one: Cost) -> float:
        routes = self.hiring.routes
        shares = [
            most / each
            for ceiling in (routes.ceiling, routes.tasks[Job.AGENTS].ceiling)
            for most, each in zip(ceiling, one, strict=True)
            if most is not None and each
        ]
        return min(shares, default=1e6)  # A model that costs nothing is bounded only by the wall.


def forecast(workspace: Workspace, hiring: Hiring) -> Forecast:
    model = hiring.model
    earlier: dict[tuple[str, int], Bill] = {}
    going_on: dict[tuple[str, str], tuple[str, int]] = {}
    for place, row in enumerate(past_launches(workspace).rows):
        if (row.task, row.model) == (Job.AGENTS, model.name) and row.bill.calls and not row.bill.estimated:
            first = going_on.pop((row.run, row.agent), (row.run, place))
            earlier[first] = earlier.get(first, Bill()).plus(row.bill)
            if row.continued:
                going_on[row.run, row.agent] = first
    if len(earlier) >= _ENOUGH_HISTORY:
        costs = [_cost(bill) for bill in earlier.values()]
        basis = f"the 10th to the 90th percentile of {len(costs)} earlier ones in this workspace"
        return Forecast(hiring, _percentile(costs, 0), _percentile(costs, -1), basis)
    meter = load_meter(workspace)
    basis = f"assuming {_SHORT.turns} to {_LONG.turns} turns"
    return Forecast(hiring, _simulate(_SHORT, model, meter), _simulate(_LONG, model, meter), basis)


def _simulate(shape: _Shape, model: Model, meter: Meter) -> Cost:
    key = meter_key(model)
    planner, bills = Planner(rules_for(key)), []
    count = count_opening(session.new_conversation())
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


def _cost(bill: Bill) -> Cost:
    return Cost(bill.usd, bill.all_tokens, bill.calls)


def _percentile(costs: list[Cost], decile: int) -> Cost:
    def of(values: list[float]) -> float:
        return quantiles(values, n=10, method="inclusive")[decile]

    priced = [cost.usd for cost in costs if cost.usd is not None]
    usd = of(priced) if len(priced) == len(costs) else None
    return Cost(usd, round(of([cost.tokens for cost in costs])), round(of([cost.calls for cost in costs])))


def _range(low: Cost, high: Cost) -> str:
    dollars = "no price" if low.usd is None or high.usd is None else f"${low.usd:.4f} to ${high.usd:.4f}"
    return f"{dollars}, {low.tokens:,} to {high.tokens:,} tokens"
