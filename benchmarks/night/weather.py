"""The provider's script: agents that work their cards, the faults between their turns, and a tally of both."""

import random
import re
import threading
import time
from collections import Counter
from collections.abc import Collection

from benchmarks import scripted_provider as script
from benchmarks.night.doors import door_in, key
from benchmarks.scripted_provider.bill import ItemisedBill

_AT_ONCE = {"retry-after": "0"}
_FAULTS: dict[str, tuple[float, list[script.Step]]] = {
    "rate limits": (0.03, [script.HttpError(429, headers={"retry-after-ms": "50"}), script.HttpError(529)]),
    "server errors": (0.04, [script.HttpError(500), script.HttpError(502, headers=_AT_ONCE), script.HttpError(504)]),
    "broken streams": (0.02, [script.BrokenStream()]),
    "streams that stall and break": (0.01, [script.BrokenStream()]),
    "replies without usage": (0.01, [script.NoUsage()]),
    "malformed replies": (0.01, [script.Garbage("message")]),
    "malformed tool calls": (
        0.05,
        [script.Garbage(), script.Call("teleport"), script.Call("probe", text=7), script.Call("close", outcome="?")],
    ),
}
_LONGEST_STALL_SECONDS = 2.0
_SHARE_THAT_OPENS_SOUND_DOORS = 0.02


class Weather:
    def __init__(self, seed: int, bugs: Collection[str]) -> None:
        self.bill = ItemisedBill()
        """By card."""
        self.requests = 0
        self.faults = Counter[str]()
        self.revealed: set[str] = set()
        """The doors with a bug whose key an agent has been given. Each has to end as one finding."""
        self.reveals_more = True
        self.stalls_due = 0
        """Requests that get no answer at all."""
        self.errors_due = 0
        """Requests in a row that get a server error: an outage."""
        self._bugs = bugs
        self._chance = random.Random(seed)
        self._lock = threading.Lock()

    def __call__(self, messages: list[script.Json]) -> script.Step:
        briefing = messages[1]["content"]
        self.bill.serving.item = re.findall(r"Card (\w+)\.", briefing)[0]
        door = door_in(briefing.partition("\n")[0])
        with self._lock:
            self.requests += 1
            # A card has two tries, so a bug that must be found meets no fault that would use them up.
            fault, step = ("", None) if door in self.revealed else self._fault()
            self.faults.update([fault] if fault else [])
            step = step or self._turn(door, sum(message["role"] == "assistant" for message in messages))
            stall = self._chance.uniform(0, _LONGEST_STALL_SECONDS) if "stall and" in fault else 0
        time.sleep(stall)
        return step

    def _fault(self) -> tuple[str, script.Step | None]:
        if self.stalls_due:
            self.stalls_due -= 1
            return "streams that stall for good", script.Stall()
        if self.errors_due:
            self.errors_due -= 1
            return "server errors in an outage", script.HttpError(500, headers=_AT_ONCE)
        for name, (share, steps) in _FAULTS.items():
            # Each kind comes at least once, however short the night.
            if self._chance.random() < share or not self.faults[name]:
                return name, self._chance.choice(steps)
        return "", None

    def _turn(self, door: str, turns: int) -> script.Step:
        chance = self._chance
        if door in self._bugs and turns < 2 and (self.reveals_more or door in self.revealed):
            self.revealed.add(door)
            return script.Call("probe", text=key(door))
        if turns == 0 and door not in self._bugs and chance.random() < _SHARE_THAT_OPENS_SOUND_DOORS:
            return script.Call("probe", text=key(door))
        if turns and chance.random() < 0.6:
            return script.Say("I found nothing.")
        steps: list[script.Step] = [
            script.Call("read", ref=door),
            script.Call("read", ref="LLVMFuzzerTestOneInput"),
            script.Call("search", pattern=f"{door}\\("),
            script.Call("note", text=f"The lock of {door} is a hash."),
            script.Call("probe", text=f"knock {chance.random()}"),
            script.Thinking("Which key would fit? " * 20, script.Say("None that I can see.")),
        ]
        return chance.choice(steps)
