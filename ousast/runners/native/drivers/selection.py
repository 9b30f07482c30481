"""Chooses the drivers that together reach the most of a library."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Sequence

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.catalog import subject
from ousast.runners.native.drivers.documentation import caveat
from ousast.runners.native.drivers.plans import DriverPlan
from ousast.runners.native.drivers.usage import ApiUsage
from ousast.source.facts import Function, last_component

_MOST_DRIVERS = 32
_MOST_HEAVY = 8
_MOST_MINOR = 6
_MOST_OVERLAPPING = 4
_WORTH_OF_A_REACHED_FUNCTION = 0.15


def best_plans(
    candidates: Sequence[DriverPlan], usage: ApiUsage, heavy_headers: Container[str]
) -> Iterator[DriverPlan]:
    """Greedily, by the functions that a driver may reach and no earlier one does."""
    unique = {plan.script.render(): plan for plan in reversed(candidates)}
    waiting = [(plan, usage.reach(*plan.script.called)) for plan in reversed(unique.values())]
    widest = max((len(reach) for _, reach in waiting), default=0)
    covered: set[str] = set()
    entries = Counter[str]()
    heavy = minor = overlapping = 0

    def worth(plan: DriverPlan, reach: frozenset[str]) -> float:
        functions = len(reach - covered) + _WORTH_OF_A_REACHED_FUNCTION * len(reach)
        return functions * _fitness(plan) / (1 + entries[plan.entry.name])

    while waiting and entries.total() < _MOST_DRIVERS:
        plan, reach = waiting.pop(max(range(len(waiting)), key=lambda at: worth(*waiting[at])))
        # The same functions under other options are worth a driver only if they are much of the library.
        overlaps = reach <= covered and plan.entry.name in entries
        if overlaps and (overlapping == _MOST_OVERLAPPING or len(reach) < widest / 4):
            continue
        if _is_minor(plan) and (minor == _MOST_MINOR or plan.entry.name in entries):
            continue
        if plan.entry.include in heavy_headers and heavy == _MOST_HEAVY:
            continue
        overlapping += overlaps
        minor += _is_minor(plan)
        heavy += plan.entry.include in heavy_headers
        covered.update(() if caveat(plan.entry) else reach)
        entries[plan.entry.name] += 1
        yield plan


def plans_for_change(
    candidates: Sequence[DriverPlan], chosen: Sequence[DriverPlan], usage: ApiUsage, changed: Collection[Function]
) -> list[DriverPlan]:
    """Return more plans, so that each changed function has a driver that comes to it by the shortest way."""
    reaches = [(plan, usage.reach(*plan.script.called)) for plan in candidates if changed and not caveat(plan.entry)]
    reaches.sort(key=lambda pair: (len(pair[1]), -_fitness(pair[0])))
    entries = {plan.entry.name for plan in chosen}
    covered = {name for plan in chosen for name in usage.reach(*plan.script.called)}
    added: dict[str, DriverPlan] = {}
    for name in sorted({last_component(function.name) for function in changed}):
        nearest = next((plan for plan, reach in reaches if name in reach), None)
        if nearest and (nearest.entry.name not in entries or name not in covered):
            added[nearest.script.render()] = nearest
    return list(added.values())[:_MOST_DRIVERS]


def _fitness(plan: DriverPlan) -> float:
    if _is_minor(plan) or caveat(plan.entry):
        return 0.2
    return (2 if plan.entry.short_name in naming.PARSES else 1) * (1.5 if _is_exact(plan) else 1)


def _is_exact(plan: DriverPlan) -> bool:
    """With no terminator after the input, a read past its end shows."""
    return any("ousast_buffer" in line for line in plan.script.lines)


def _is_minor(plan: DriverPlan) -> bool:
    """What is put into, or looked up in, a new and empty object is mostly a name or a key."""
    name = plan.entry.short_name
    if plan.step or name in naming.PARSES or name in naming.FEEDS or not subject(plan.entry).tag:
        return False
    return not _is_exact(plan) or name in naming.CHANGES or name in naming.LOOKS_UP
