"""Decides which model does which job, and under which spending limits."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.models.billing import Ceiling, dearest
from ousast.models.config import Config
from ousast.models.jobs import TIERS, ModelJob, Tier
from ousast.models.model import Model

DEFAULT_USD = 5.0
DEFAULT_TOKENS = 800_000


class Assignment(NamedTuple):
    model: Model
    ceiling: Ceiling = Ceiling()
    alternates: tuple[Model, ...] = ()
    """Further models for the Task. Its conversations use `model` and these in rotation."""

    @property
    def models(self) -> tuple[Model, ...]:
        return self.model, *self.alternates


class Routes(NamedTuple):
    tasks: Mapping[str, Assignment]
    """The model and spending limit of each Task, by name. A Task that is not listed here may call no model."""
    ceiling: Ceiling
    """The spending limit of the whole Run."""

    @property
    def models(self) -> list[Model]:
        models = (model for assignment in self.tasks.values() for model in assignment.models)
        return list({(model.backend, model.name): model for model in models}.values())


def strong_name(config: Config, named: str) -> str:
    """Return the name of the model that `--model` means.

    The option may name a tier, such as `cheap`, from the config.
    """
    return config.tiers[Tier(named)] if named in config.tiers and named not in config.models else named


def route(config: Config, named: str, asked: Ceiling, jobs: Iterable[ModelJob] = ModelJob) -> Routes:
    """Give each job the model of its tier: strong, standard or cheap.

    `named`, the value of `--model`, serves the strong tier and any tier for which the config names no model.
    """
    resolve = cache(config.resolve)
    tasks: dict[str, Assignment] = {
        job: Assignment(resolve(serving(config, named, TIERS[job])), config.budgets.get(job, Ceiling())) for job in jobs
    }
    return capped(config, tasks, asked)


def serving(config: Config, named: str, tier: Tier) -> str:
    """Return the name of the model that serves this tier."""
    named = strong_name(config, named)
    return named if tier is Tier.STRONG else config.tiers.get(tier, named)


def capped(config: Config, tasks: Mapping[str, Assignment], asked: Ceiling) -> Routes:
    """Return routes for these Tasks with `asked` as the Run's spending limit.

    A default limit is added if `asked` limits neither dollars nor tokens.
    """
    if axis := asked.impossible_axis():
        raise UsageError(f"--max-{axis} must be a finite number, zero or more.")
    duties = [(model, assignment.ceiling) for assignment in tasks.values() for model in assignment.models]
    unpriced = [(model, own) for model, own in duties if model.price is None]
    for model, own in unpriced:
        if asked.usd is not None or own.usd is not None:
            raise UsageError(
                f"The model `{model.name}` has no price, so a ceiling in dollars cannot hold. Put"
                f" `price = {{ input = 1.0, output = 4.0 }}`, in dollars per million tokens, under"
                f' [models."{model.name}"] in {config.path}, or use --max-tokens.'
            )
    if asked.usd is None and asked.tokens is None:
        asked = asked._replace(
            usd=DEFAULT_USD if len(unpriced) < len(duties) else None, tokens=DEFAULT_TOKENS if unpriced else None
        )
    return Routes(tasks, asked)


def has_cheaper_tier(config: Config, named: str) -> bool:
    """Return whether the cheap tier's model costs less than the standard tier's.

    If it does not, having it sift the leads first would save nothing.
    """
    cheap, standard = (config.resolve(serving(config, named, tier)) for tier in (Tier.CHEAP, Tier.STANDARD))
    if cheap.price and standard.price:
        return dearest(cheap.price, 0).input < dearest(standard.price, 0).input
    return cheap.name != standard.name
