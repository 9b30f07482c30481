"""What must hold in the morning. Each check yields what is wrong."""

import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.night.doors import key
from benchmarks.night.site import MEGABYTE, PATIENCE_SECONDS
from benchmarks.night.stretches import NEIGHBOURS, Night
from benchmarks.scripted_provider import Json

MOST_MEMORY = 400 * MEGABYTE
MOST_GROWTH = 8 * MEGABYTE
LAUNCHES_THAT_SHOW_GROWTH = 500
LARGEST_LOG = 16 * MEGABYTE
KEPT_AT_LEAST = 4 * MEGABYTE
KEPT_FOR_A_LAUNCH = 16 << 10

_BUNDLE = ("input", "report.md", "sanitizer.txt", "build-and-run.sh", "reproduce.sh", "runtime/standalone.c")
_DRAFT = re.compile(r"\..+\.\d+\.\d+")


class Morning:
    def __init__(self, night: Night) -> None:
        self.night = night
        self.site = site = night.site
        self.lines = site.index.read_text().splitlines()
        self.rows: list[Json] = []
        for line in self.lines:
            with suppress(ValueError):
                self.rows.append(json.loads(line))
        self.results = site.json("ousast", "findings", "--target", night.house.folder)
        self.own_rows = [row for row in self.rows if row["run"] == self.rows[-1]["run"]]
        self.billed_usd = sum(night.weather.bill.items[card].usd for card in {row["card"] for row in self.own_rows})
        self.booked_usd = sum(row["usd"] for row in self.own_rows)
        self.disk_used = self.disk_kept = _size(site.workspace)

    def faults(self) -> dict[str, list[str]]:
        checks: tuple[Callable[[], Iterator[str]], ...] = (
            *(self.endings, self.findings, self.bundles, self.ledger, self.bill),
            *(self.ceiling, self.leftovers, self.memory, self.disk),
        )
        return {check.__name__: list(check()) for check in checks}

    def endings(self) -> Iterator[str]:
        yield from self.night.complaints
        if "Traceback" in (said := self.site.log.read_text()):
            yield f"A traceback was printed: {said.partition('Traceback')[2][:3000]}"
        if dropped := re.search(r".*(was dropped|could not be fuzzed|not built).*", said):
            yield f"The build has suffered: {dropped[0]}"

    def findings(self) -> Iterator[str]:
        filed = Counter(finding["function"] for finding in self.results["findings"])
        revealed = self.night.weather.revealed
        if not revealed:
            yield "No agent was given a bug."
        yield from (f"{door} was filed {filed[door]} times." for door in revealed if filed[door] != 1)
        yield from (f"{door} was filed, although no agent had its key." for door in filed.keys() - revealed)
        yield from (f"A crash was rejected as {entry['reason']}." for entry in self.results["rejected"])

    def bundles(self) -> Iterator[str]:
        bundles = {Path(finding["bundle"]): finding["function"] for finding in self.results["findings"]}
        folders = {*self.site.workspace.glob("output/*/findings/*"), *self.site.workspace.glob("output/*/rejected/*")}
        yield from (f"{folder} belongs to no finding." for folder in folders - bundles.keys())
        for folder, door in bundles.items():
            if missing := [name for name in _BUNDLE if not ((folder / name).exists() and _size(folder / name))]:
                yield f"The bundle of {door} lacks {', '.join(missing)}."
            elif (stored := (folder / "input").read_bytes()) != key(door).encode():
                yield f"The input of {door} is {stored!r}, which is not its key."
            elif not os.access(folder / "reproduce.sh", os.X_OK):
                yield f"The script of {door} cannot be run."
        for folder, door in list(bundles.items())[:1]:
            command = ["sh", str(folder / "reproduce.sh"), str(self.night.house.folder)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
            if done.returncode != 1:
                yield f"The bundle of {door} does not reproduce: {done.stderr[-300:]}"

    def ledger(self) -> Iterator[str]:
        if torn := len(self.lines) - len(self.rows):
            yield f"{torn} lines of the ledger are no rows."
        if len({row["run"] for row in self.rows}) != 1 + self.night.events[NEIGHBOURS]:
            yield "The same command did not resume the same run."
        rows = Counter((row["run"], row["launch"]) for row in self.rows)
        launches = {
            (run, number)
            for run in {run for run, _ in rows}
            for number in range(1, len(self.site.json("plane", "status", run, "--units")["units"]) + 1)
        }
        yield from (f"Launch {one} has {rows[one]} rows." for one in launches | rows.keys() if rows[one] != 1)

    def bill(self) -> Iterator[str]:
        """Card by card, since a request names its card and not its launch."""
        by_card, bills = defaultdict(list), self.night.weather.bill.items
        for row in self.rows:
            by_card[row["card"]].append(row)
        for card in by_card.keys() | bills.keys():
            rows = by_card[card]
            cut_short = sum(row["estimated"] and row["outcome"] in ("interrupted", "error") for row in rows)
            if not bills[card].agrees_with(rows, unsent=cut_short):
                yield f"Card {card} was billed as {bills[card]}, and booked as {rows}."
        if abs((shown := self.site.json("ousast", "cost")["total"]["usd"]) - sum(r["usd"] for r in self.rows)) > 1e-6:
            yield f"`cost` shows ${shown}, which is not the sum of the rows."

    def ceiling(self) -> Iterator[str]:
        if max(self.billed_usd, self.booked_usd) > self.night.ceiling + 1e-9:
            yield f"${self.billed_usd} were billed and ${self.booked_usd} booked, past ${self.night.ceiling}."

    def leftovers(self) -> Iterator[str]:
        site = self.site
        yield from (f"A process was left: {process}" for process in self.night.left_processes)
        scratch = [*site.workspace.glob("output/*/jobs/*"), *site.workspace.glob("output/*/filing/*")]
        drafts = [path for path in site.workspace.rglob(".*") if _DRAFT.fullmatch(path.name)]
        yield from (f"{path} was left." for path in (*scratch, *drafts, *site.temporary.iterdir()))

    def memory(self) -> Iterator[str]:
        if self.night.peak_memory > MOST_MEMORY:
            yield f"The coordinator took {self.night.peak_memory // MEGABYTE} MB."
        if (quarters := self.memory_by_quarter()) and quarters[3] - quarters[1] > MOST_GROWTH:
            yield f"The coordinator grew by {(quarters[3] - quarters[1]) // MEGABYTE} MB."

    def memory_by_quarter(self) -> list[int]:
        """Medians of the calm stretch, if it is long enough to tell. Caches fill during the first."""
        samples = self.night.calm_memory
        first, length = min(samples), max(samples) - min(samples) + 1
        quarters = ([size for at, size in samples.items() if 4 * (at - first) // length == one] for one in range(4))
        return [int(median(sizes)) for sizes in quarters] if length >= LAUNCHES_THAT_SHOW_GROWTH else []

    def disk(self) -> Iterator[str]:
        """Comes last, since it cleans."""
        site = self.site
        if self.night.peak_log > LARGEST_LOG:
            yield f"A write-ahead log grew to {self.night.peak_log // MEGABYTE} MB."
        site.json("ousast", "clean")
        self.disk_kept = _size(site.workspace)
        if self.disk_kept > KEPT_AT_LEAST + KEPT_FOR_A_LAUNCH * len(self.rows):
            yield f"`clean` left {self.disk_kept // MEGABYTE} MB."
        if site.index.read_text().splitlines() != self.lines:
            yield "`clean` changed the ledger."
        if site.json("ousast", "findings", "--target", self.night.house.folder) != self.results:
            yield "`clean` changed the findings."


def _size(path: Path) -> int:
    return sum(one.lstat().st_size for one in (path, *path.rglob("*")) if one.is_file())
