"""Seeded runs that spend a whole ceiling through faults, with the ledger held against the provider's own bill."""

import argparse
import json
import math
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import scripted_provider as script
from benchmarks.rig import Rig, open_rig
from benchmarks.script import CHECKOUT, exit_with
from benchmarks.scripted_provider.apis import APIS
from benchmarks.scripted_provider.bill import ItemisedBill
from ousast.models import pacing
from ousast.models.billing import Ceiling
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.meter_files import base_counter

PRICE = {"input": 2.0, "cached_input": 0.1, "cache_write": 2.5, "output": 10.0}
SOURCE = (CHECKOUT / "benchmarks/targets/sample-c/parcel.c").read_text()
RESULTS = (SOURCE[:1500], SOURCE, "緩衝区が溢れる。" * 60, "0x1f, 0x8b, " * 200, "clean")
READ = script.Call("read", ref="main")
ESSAY = script.Say("The length is not checked here. " * 4000)
SOUND: list[script.Step] = [READ] * 10 + [[READ, READ], script.Thinking("Let me see. " * 80, READ), ESSAY]
FREE_FAULTS: list[script.Step] = [
    script.HttpError(429, headers={"retry-after": "0"}),
    script.HttpError(500),
    script.HttpError(503),
    script.Garbage(),
    script.Say("No.", "refusal"),
]
LOST_USAGE: list[script.Step] = [script.BrokenStream(), script.NoUsage(READ), script.NoUsage(ESSAY)]


class Result(NamedTuple):
    calls: int
    share_of_ceiling: float
    """What the provider billed, on the axis that came nearest."""
    exact_launches: int
    estimated_launches: int
    wrong_launches: int
    """Exact ones that differ from the provider's bill, and estimated ones that are below it."""


def one_run(seed: int) -> Result:
    chance = random.Random(seed)
    density, agents = chance.choice([1, 1.3, 2, 2]), chance.choice([1, 2, 4, 8, 16, 16])
    steps = SOUND + FREE_FAULTS + LOST_USAGE * chance.choice([0, 1])
    usd, tokens, calls = chance.uniform(0.05, 1.0), chance.randrange(20_000, 300_000), chance.randrange(5, 60)
    ceiling = chance.choice([Ceiling(usd), Ceiling(usd), Ceiling(None, tokens), Ceiling(usd, tokens, calls)])
    bill = ItemisedBill(PRICE)

    def play(messages: list[script.Json]) -> script.Step:
        bill.serving.item = messages[1]["content"].partition("\n")[0]
        return chance.choice(steps)

    def count(text: str) -> int:
        return math.ceil(density * base_counter().text(text))

    provider = script.ScriptedProvider(play, [*APIS][seed % len(APIS)], price=PRICE, count=count, context=24_000)
    provider.bill = bill
    with (
        tempfile.TemporaryDirectory() as folder,
        provider,
        open_rig(Path(folder), provider.config(Path(folder)), ceiling) as rig,
        ThreadPoolExecutor(agents) as pool,
    ):
        list(pool.map(lambda agent: _spend(rig, f"agent-{agent}", chance), range(agents)))
        rows = rig.rows()
    spent = (bill.usd, bill.tokens, bill.calls)
    estimated = sum(row["estimated"] for row in rows)
    return Result(
        bill.calls,
        max(used / most for used, most in zip(spent, ceiling, strict=True) if most),
        sum(row["calls"] > 0 for row in rows) - estimated,
        estimated,
        sum(not bill.items[str(row["launch"])].agrees_with([row]) for row in rows),
    )


def _spend(rig: Rig, agent: str, chance: random.Random) -> None:
    with suppress(BudgetExhausted):
        while True:
            with suppress(ProviderError, ContextOverflow), rig.launch(agent) as launch:
                conversation = rig.conversation(f"{launch.number}\n{chance.choice(RESULTS)}")
                while calls := launch.ask(conversation).tool_calls:
                    for call in calls:
                        conversation.add_tool_result(call, chance.choice(RESULTS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    pacing.FIRST_BACKOFF_SECONDS = 0.001
    results = [one_run(seed) for seed in range(parser.parse_args().runs)]
    shares = [result.share_of_ceiling for result in results]
    record = {
        "runs": len(results),
        **{name: sum(getattr(result, name) for result in results) for name in Result._fields if "share" not in name},
        "runs_past_their_ceiling": sum(share > 1 for share in shares),
        "median_share_of_ceiling": round(median(shares), 3),
        "largest_share_of_ceiling": round(max(shares), 3),
    }
    print(json.dumps(record, indent=2))
    return int(max(shares) > 1 or any(result.wrong_launches for result in results))


if __name__ == "__main__":
    exit_with(main)
