"""Agents side by side, each launched again until its iterations, the time or the money end."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import NamedTuple

from ousast.agents import session
from ousast.agents.probing import SessionDesk
from ousast.board.bench import Bench
from ousast.board.cards import Card, Cards
from ousast.board.dealer import Dealer
from ousast.board.triage import Finder
from ousast.models.client import MeteredClient
from ousast.models.failures import BudgetExhausted, ProviderError

TASK = "agents"

_FAILURES_IN_A_ROW = 3
_IDLE_SECONDS = 2.0


class Stop(StrEnum):
    """Of the agents' reasons to stop, the first here is the crew's."""

    PROVIDER = "provider"
    BUDGET = "budget"
    WALL = "wall"
    ITERATIONS = "iterations"


class Crew(NamedTuple):
    bench: Bench
    dealer: Dealer
    client: MeteredClient
    run: str
    ending: threading.Event
    say: Callable[[str], None]

    def work(self, agents: int, iterations: int | None) -> Stop:
        Cards(self.bench.board).start_run()
        with ThreadPoolExecutor(agents) as pool:
            stops = list(
                pool.map(lambda number: self._agent(f"agent-{number + 1}", iterations), range(agents))
            )
        return min(stops, key=list(Stop).index)

    def _agent(self, name: str, iterations: int | None) -> Stop:
        cards = Cards(self.bench.board)
        launched = failures = 0
        while launched != iterations:
            if self.ending.is_set():
                return Stop.WALL
            self.dealer.deal()
            card = cards.claim(name)
            if not card and iterations:
                break
            if not card:
                self.ending.wait(_IDLE_SECONDS)  # The fuzzer may yet open up new code.
                continue
            launched += 1
            try:
                self._launch(name, card, cards)
                failures = 0
            except BudgetExhausted:
                return Stop.BUDGET
            except ProviderError as error:
                self.say(f"{name}: {error}")
                failures += 1
                if failures == _FAILURES_IN_A_ROW:
                    return Stop.PROVIDER
        return Stop.PROVIDER if failures and failures == launched else Stop.ITERATIONS

    def _launch(self, name: str, card: Card, cards: Cards) -> None:
        ending = None
        try:
            with self.client.launch(task=TASK, agent=name) as launch:
                launch.record.card = card.id
                desk = SessionDesk(self.bench, Finder(name, self.run), card, launch.record)
                desk.cards = cards
                launch.record.outcome = ending = session.work(desk, launch, self.ending)
        finally:
            cards.release(name, fair_try=ending not in (None, session.Ending.WALL))
        self.say(f"{name} on {card.function}: {ending}")
