"""The night itself: one audit, started again with the same command after each thing that ends it."""

import random
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.night.doors import House
from benchmarks.night.site import MEGABYTE, Broken, Site, descendants, reap_sandboxes, wait_for
from benchmarks.night.weather import Weather
from benchmarks.scripted_provider import MODEL

AGENTS = 16
NEIGHBOURS = "audits of another target, killed and never resumed"

_ROOMY_USD = 1000.0
_LAST_USD = 0.06
"""What the last stretch may add to the bill: the worst case of one or two calls, so the agents compete for it."""
_REQUESTS_IN_AN_OUTAGE = 4 * 6 * AGENTS
_DYING_SECONDS = 30


class Night:
    def __init__(self, site: Site, house: House, weather: Weather, config: Path, seed: int) -> None:
        self.site = site
        self.house = house
        self.weather = weather
        self.ceiling = _ROOMY_USD
        self.events = Counter[str]()
        self.complaints: list[str] = []
        self.left_processes: list[str] = []
        self.peak_memory = 0
        self.peak_log = 0
        """The largest write-ahead log of a database, in bytes."""
        self.calm_memory: dict[int, int] = {}
        """Resident bytes by the number of launches, in the stretch that nothing ends early."""
        self._config = config
        self._chance = random.Random(seed)

    def killed_while_starting(self) -> None:
        audit, moment = self._start(), time.monotonic() + self._chance.uniform(0.1, 2.5)
        self._follow(audit, lambda: time.monotonic() > moment)
        self._kill(audit)

    def killed_at_work(self) -> None:
        """One call is always in flight, so there is always money that only the journal knows of."""
        audit = self._at_work()
        self.weather.stalls_due = 1
        self._follow(audit, lambda: not self.weather.stalls_due)
        self._kill(audit)

    def killed_while_filing(self) -> None:
        audit, known = self._start(), len(self._bundles())
        enough = self.weather.requests + 10 * AGENTS
        self._follow(audit, lambda: len(self._bundles()) > known or self.weather.requests > enough)
        self._kill(audit)

    def killed_with_a_torn_row(self) -> None:
        """As a power cut would leave it: the journal may well say that this row was written."""
        self.killed_at_work()
        rows = self.site.index.read_bytes()
        last = len(rows.splitlines()[-1])
        self.site.index.write_bytes(rows[: -self._chance.randrange(2, last)])
        self.events["torn rows"] += 1

    def killed_after_an_outage(self) -> None:
        audit = self._at_work()
        self.weather.errors_due = _REQUESTS_IN_AN_OUTAGE
        self._follow(audit, lambda: not self.weather.errors_due)
        self.events["outages"] += 1
        self._kill(audit)

    def killed_beside_a_neighbour(self) -> None:
        """An audit of another target shares the ledger. It is killed too, and no one ever resumes it."""
        neighbour = House(self.house.folder.with_name("shed"), 4 * AGENTS, frozenset())
        neighbour.write()
        other, audit = self._start(neighbour), self._start()
        self._follow(audit, lambda: b'"harness": "porch_of_shed"' in self.site.index.read_bytes())
        other.kill()
        other.wait()
        self.events[NEIGHBOURS] += 1
        self._kill(audit)

    def disk_full_in_the_build(self) -> None:
        audit = self._start()
        self._follow(audit, lambda: any(self.site.workspace.glob("output/*/builds/*/*/objects/*.o")))
        self._starve(audit, 0)

    def disk_full_at_work(self) -> None:
        self._starve(self._at_work(), 0)

    def disk_nearly_full_at_work(self) -> None:
        self._starve(self._at_work(), self._chance.randrange(4 * MEGABYTE))

    def disk_full_from_the_start(self) -> None:
        self.site.fill()
        before = self.weather.requests
        self._starve(self._start(), 0)
        if self.weather.requests > before:
            self.complaints.append("An audit that started on a full disk called the model.")

    def calm(self, launches: int) -> None:
        """The provider's faults go on, and a second audit is tried. Then the ceiling ends the night."""
        audit, weather, first = self._at_work(), self.weather, self.site.launches()
        second = self.site.run("audit", *self._arguments(self.house))
        self.events["second audits of the target"] += 1
        if second.returncode != 3 or "Another audit" not in second.stderr:
            self.complaints.append(f"A second audit ended with {second.returncode}: {second.stderr}")
        goal = max(launches, first + launches // 2)

        def is_over() -> bool:
            done = self.site.launches()
            self.calm_memory[done] = psutil.Process(audit.pid).memory_info().rss
            weather.reveals_more = done < goal or not weather.revealed
            said = self.site.log.read_text() if done >= goal else ""
            are_found = weather.revealed and all(f"in {door} " in said for door in weather.revealed)
            return done >= goal + (0 if are_found else 20 * AGENTS)

        self._follow(audit, is_over, progress=self.site.launches)
        weather.reveals_more = False
        self._kill(audit)

    def spent(self) -> None:
        """The same command but for its ceiling, which is now just above the bill."""
        runs = self.site.json("ousast", "cost")["runs"]
        self.ceiling = round(max(run["usd"] for run in runs) + _LAST_USD, 4)
        audit, said = self._start(), self.site.log.stat().st_size
        self._follow(audit, lambda: audit.poll() is not None, may_end=True)
        if audit.returncode or b"its budget was spent" not in self.site.log.read_bytes()[said:]:
            self.complaints.append(f"The ceiling did not end the night. The status was {audit.returncode}.")
        self._note_left_processes()

    def _arguments(self, house: House) -> tuple[object, ...]:
        hired = ("--model", MODEL, "--config", self._config, "--agents", AGENTS, "--iterations", 1_000_000)
        return "--target", house.folder, *hired, "--max-usd", self.ceiling

    def _start(self, house: House | None = None) -> subprocess.Popen[bytes]:
        return self.site.start("audit", *self._arguments(house or self.house))

    def _at_work(self) -> subprocess.Popen[bytes]:
        """An audit at a random point after its agents have begun."""
        launches = self.site.launches()
        requests = self.weather.requests + self._chance.randrange(AGENTS, 4 * AGENTS)
        audit = self._start()
        self._follow(audit, lambda: self.weather.requests >= requests and self.site.launches() > launches)
        time.sleep(self._chance.uniform(0, 0.2))
        return audit

    def _follow(
        self,
        audit: subprocess.Popen[bytes],
        until: Callable[[], object],
        *,
        may_end: bool = False,
        progress: Callable[[], int] = int,
    ) -> None:
        """Patience begins anew whenever there is `progress`."""
        is_done, seen = False, progress()

        def look() -> bool:
            nonlocal is_done
            if audit.poll() is not None and not may_end:
                raise Broken(f"The audit ended by itself, with status {audit.returncode}.")
            self._measure(audit)
            return (is_done := bool(until())) or progress() != seen

        while not is_done:
            wait_for(look, "the audit to get on")
            reap_sandboxes()
            seen = progress()

    def _measure(self, audit: subprocess.Popen[bytes]) -> None:
        with suppress(OSError, IndexError):
            peak = Path(f"/proc/{audit.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            self.peak_memory = max(self.peak_memory, int(peak) << 10)
            places = ("logs/*", "logs/runs/*/*", "output/*/*")
            logs = (log for place in places for log in self.site.workspace.glob(f"{place}-wal"))
            self.peak_log = max([self.peak_log, *(log.stat().st_size for log in logs)])

    def _kill(self, audit: subprocess.Popen[bytes]) -> None:
        audit.kill()
        audit.wait()
        self.events["kills"] += 1
        self._note_left_processes()

    def _starve(self, audit: subprocess.Popen[bytes], spare: int) -> None:
        """Whatever room the audit gives back is taken too, as another program's growing file would."""

        def has_ended() -> bool:
            self.site.fill(spare)
            return audit.poll() is not None

        self._follow(audit, has_ended, may_end=True)
        last = self.site.log.read_text().splitlines()[-1]
        if audit.returncode != 3 or "is full" not in last:
            self.complaints.append(f"A full disk ended an audit with status {audit.returncode} and: {last}")
        self.site.make_room()
        self.events["full disks"] += 1
        self._note_left_processes()

    def _note_left_processes(self) -> None:
        with suppress(Broken):
            wait_for(lambda: not descendants(), "the jobs to end", _DYING_SECONDS)
        for process in descendants():
            with suppress(psutil.Error):
                self.left_processes.append(f"{process.name()} ({process.status()})")
                process.kill()

    def _bundles(self) -> list[Path]:
        return list(self.site.workspace.glob("output/*/findings/*"))
