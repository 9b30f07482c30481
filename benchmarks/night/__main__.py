"""Runs the night, prints its record, and exits with 1 if a check failed."""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable

from benchmarks.night.checks import Morning
from benchmarks.night.doors import House
from benchmarks.night.site import MEGABYTE, Broken, Site, open_site
from benchmarks.night.stretches import AGENTS, Night
from benchmarks.night.weather import Weather
from benchmarks.script import exit_with
from benchmarks.scripted_provider import Json, ScriptedProvider
from benchmarks.scripted_provider.apis import APIS

Stretch = Callable[[Night], None]

_EVERY_NIGHT: list[Stretch] = [Night.killed_with_a_torn_row, Night.disk_full_at_work, Night.disk_full_from_the_start]
_ONCE_IN_A_LONG_NIGHT: list[Stretch] = [Night.killed_after_an_outage, Night.killed_beside_a_neighbour]
_AGAIN_AND_AGAIN: list[Stretch] = [
    *_EVERY_NIGHT,
    *(Night.killed_while_starting, Night.killed_at_work, Night.killed_while_filing, Night.disk_nearly_full_at_work),
]
_LAUNCHES_FOR_A_ROUND = 600
_DOORS_FOR_A_LAUNCH = 0.7
"""Each gives a card, and a card has two tries."""
_SPARE_DOORS = 8 * AGENTS
_MOST_BUGS = 60
_SHOWN_FAULTS = 5


def stretches(launches: int, chance: random.Random) -> list[Stretch]:
    if not (rounds := launches // _LAUNCHES_FOR_A_ROUND):
        return [Night.disk_full_in_the_build, *_EVERY_NIGHT]
    later = _AGAIN_AND_AGAIN * rounds + _ONCE_IN_A_LONG_NIGHT
    chance.shuffle(later)
    return [Night.disk_full_in_the_build, Night.killed_while_starting, Night.killed_at_work, *later]


def spend_night(site: Site, launches: int, seed: int, api: str) -> Night:
    chance, doors = random.Random(seed), int(launches * _DOORS_FOR_A_LAUNCH) + _SPARE_DOORS
    house = House(site.folder / "house", doors, frozenset(chance.sample(range(doors), min(doors // 16, _MOST_BUGS))))
    house.write()
    weather = Weather(seed, set(map(house.door, house.bugs)))
    with ScriptedProvider(weather, api) as provider:
        provider.bill = weather.bill
        night = Night(site, house, weather, provider.config(site.folder), seed)
        for stretch in stretches(launches, chance):
            stretch(night)
            print(
                f"{time.strftime('%X')} {site.launches():6,} launches: {stretch.__name__.replace('_', ' ')}",
                file=sys.stderr,
            )
        night.calm(launches)
        night.spent()
    return night


def figures(morning: Morning) -> Json:
    night, rows = morning.night, morning.rows
    return {
        "agents": AGENTS,
        "launches": len(rows),
        "launches_cut_short": sum(row["outcome"] == "interrupted" for row in rows),
        "launches_with_an_estimate": sum(row["estimated"] for row in rows),
        "requests": night.weather.requests,
        "calls_billed": night.weather.bill.calls,
        "calls_booked": sum(row["calls"] for row in rows),
        "faults": dict(sorted((night.weather.faults + night.events).items())),
        "bugs_revealed": len(night.weather.revealed),
        "findings": len(morning.results["findings"]),
        "usd": {
            "billed": round(morning.billed_usd, 4),
            "booked": round(morning.booked_usd, 4),
            "ceiling": night.ceiling,
        },
        "launches_in_the_calm": max(night.calm_memory) - min(night.calm_memory),
        "megabytes": {
            "peak_memory": _megabytes(night.peak_memory),
            "memory_by_quarter_of_the_calm": [*map(_megabytes, morning.memory_by_quarter())],
            "largest_write_ahead_log": _megabytes(night.peak_log),
            "workspace": _megabytes(morning.disk_used),
            "workspace_after_clean": _megabytes(morning.disk_kept),
        },
    }


def _megabytes(size: int) -> float:
    return round(size / MEGABYTE, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=2000, help="the least number")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--api", choices=APIS, default="openai-chat")
    asked, started = parser.parse_args(), time.monotonic()
    with open_site() as site:
        try:
            morning = Morning(spend_night(site, asked.launches, asked.seed, asked.api))
            faults = morning.faults()
        except Broken as error:
            sys.exit(f"{site.log.read_text()[-4000:]}\n{error}")
    for check, found in faults.items():
        sys.stderr.writelines(f"{check}: {fault}\n" for fault in found[:_SHOWN_FAULTS])
    record = {"seed": asked.seed, "api": asked.api, "seconds": round(time.monotonic() - started), **figures(morning)}
    print(json.dumps(record | {"failures": {check: len(found) for check, found in faults.items()}}, indent=2))
    return int(any(faults.values()))


if __name__ == "__main__":
    exit_with(main)
