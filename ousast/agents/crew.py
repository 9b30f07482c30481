"""Agents side by side, each launched again until its iterations, the time or the money end."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from enum import StrEnum
from typing import NamedTuple

from ousast.agents import session
from ousast.agents.probing import SessionDesk
from ousast.board.cards import Card, Cards
from ousast.board.dealer import Dealer
from ousast.board.triage import Finder
from ousast.board.workshop import Workshop
from ousast.models.client import MeteredClient
from ousast.models.failures import BudgetExhausted, ProviderError
from ousast.plane.run import Run

TASK = "agents"

_FAILURES_IN_A_ROW = 3
_IDLE_SECONDS = 2.0
_FAIR_TRIES = set(session.Ending) - {session.Ending.WALL}


class Stop(StrEnum):
    """Of the agents' reasons to stop, the first here is the crew's."""

    PROVIDER = "provider"
    BUDGET = "budget"
    WALL = "wall"
    ITERATIONS = "iterations"


class Crew(NamedTuple):
    workshop: Workshop
    dealer: Dealer
    client: MeteredClient
    run: Run
    ending: threading.Event
    say: Callable[[str], None]
    abort: Callable[[], None]
    """Stops the other agents when one meets an error that ends the Run."""

    def work(self, agents: int, iterations: int | None) -> Stop:
        Cards(self.workshop.bench.board).start_run()
        with ThreadPoolExecutor(agents) as pool:
            working = [pool.submit(self._agent, f"agent-{number + 1}", iterations) for number in range(agents)]
            for agent in as_completed(working):
                if error := agent.exception():
                    self.abort()
                    raise error
        return min((agent.result() for agent in working), key=list(Stop).index)

    def _agent(self, name: str, iterations: int | None) -> Stop:
        bench = self.workshop.bench
        cards = Cards(bench.board)
        launched, failures = self._sessions_before(name), 0
        while iterations is None or launched < iterations:
            if self.ending.is_set():
                return Stop.WALL
            self.dealer.deal()
            card = cards.claim(name)
            if not card and (iterations or not (bench.in_service() or cards.claims(1))):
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

    def _sessions_before(self, name: str) -> int:
        """Those that came to their own end before the Run was interrupted, and are not paid for again."""
        units = self.run.ledger.units(with_unsettled=False)
        return sum(unit.agent == name and unit.outcome in _FAIR_TRIES for unit in units)

    def _launch(self, name: str, card: Card, cards: Cards) -> None:
        ending = None
        try:
            with self.client.launch(task=TASK, agent=name) as launch:
                launch.record.card = card.id
                desk = SessionDesk(self.workshop, Finder(name, self.run.id), card, launch.record)
                launch.record.outcome = ending = session.work(desk, launch, self.ending)
        finally:
            cards.release(name, fair_try=ending in _FAIR_TRIES)
        self.say(f"{name} on {card.function}: {ending}")
