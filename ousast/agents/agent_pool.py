"""Runs agents side by side until their allowed sessions, the time or the money run out. Also replays agents."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from enum import StrEnum
from typing import NamedTuple

from ousast.agents import toolbox
from ousast.agents.probing import SessionContext, add_driver, probe
from ousast.agents.session import Session, SessionEnd, new_conversation
from ousast.cards.cards import Card, Cards
from ousast.cards.closing import Closings
from ousast.cards.strategy import Strategy
from ousast.cards.writer import CardWriter
from ousast.errors import Cancelled
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeService, service_for
from ousast.models.billing import strength
from ousast.models.client import Client
from ousast.models.failures import BudgetExhausted, NoConnection, PassingFailure, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchBill, LaunchRecord, Ledger
from ousast.models.replay import RecordingResponder, RecordingSource
from ousast.runs.run import Run

_FAILURES_IN_A_ROW = 3
_COOLING_SECONDS = (15, 30, 60, 120, 300, 600, 900, 900)
"""The growing pauses between tries of a provider that worked earlier but now fails. They add up to most of an hour."""
_REFUSALS_IN_A_ROW = 3
_IDLE_SECONDS = 2.0
_COUNTED_AS_TRIES = set(SessionEnd) - {SessionEnd.WALL}


class StopReason(StrEnum):
    """A stop reason says why an agent stopped. The pool reports the first reason in this list that any agent had."""

    BUDGET = "budget"
    WALL = "wall"
    ITERATIONS = "iterations"
    REFUSED = "refused"
    PROVIDER = "provider"


def sessions(ledger: Ledger) -> list[LaunchBill]:
    """Return the last conversation of each finished session. A session is one agent's work on one card."""
    units = ledger.units(with_unsettled=False)
    return [unit for unit in units if unit.task == ModelJob.AGENTS and unit.ended and not unit.record.continued]


def outcomes(ledger: Ledger) -> Counter[str]:
    return Counter(unit.record.outcome for unit in sessions(ledger))


class _Blame:
    """Decides whether a provider's error was caused by the card being worked on, or by an outage.

    In an outage every card fails, and no model call is billed.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls_at_failure: dict[str, int] = {}

    def falls_on(self, card: Card, error: ProviderError) -> bool:
        """Return whether the card caused the provider's error.

        A temporary error is blamed on the card only if the card has failed before, and other calls succeeded since.
        """
        if isinstance(error, NoConnection):
            return False
        if not isinstance(error, PassingFailure):
            return True
        calls = self._ledger.spent().calls
        earlier, self._calls_at_failure[card.id] = self._calls_at_failure.get(card.id, calls), calls
        return calls > earlier

    def undecided(self) -> set[str]:
        """Return the ids of the cards that have failed since the last successful model call.

        Agents try other cards first, because that shows whether the provider is down.
        """
        calls = self._ledger.spent().calls
        return {card for card, then in list(self._calls_at_failure.items()) if then == calls}


class AgentPool(NamedTuple):
    services: Sequence[ProbeService]
    writer: CardWriter
    client: Client
    run: Run
    ending: threading.Event
    say: Callable[[str], None]
    abort: Callable[[], None]
    """The pool calls this to stop the other agents when an agent meets an error that ends the Run."""
    is_fuzzing: Callable[[], bool]

    def work(self, agents: int, iterations: int | None, pinned: Strategy | None) -> StopReason:
        board, model = self.services[0].board, self.client.routes.tasks[ModelJob.AGENTS].model
        earlier, blame = sessions(self.run.ledger), _Blame(self.run.ledger)
        Cards(board).start_run(resumed=bool(earlier))
        Closings(board).reopen_for(model.name, strength(model.price))
        # Sessions that ended by themselves before the Run was interrupted are not paid for again.
        done = Counter(unit.agent for unit in earlier if unit.record.outcome in _COUNTED_AS_TRIES)
        names = [f"agent-{number + 1}" for number in range(agents)]
        with ThreadPoolExecutor(agents) as pool:
            working = [pool.submit(self._agent, name, done[name], iterations, pinned, blame) for name in names]
            for agent in as_completed(working):
                if error := agent.exception():
                    self.abort()
                    raise error
        stop = min((agent.result() for agent in working), key=list(StopReason).index)
        tally = outcomes(self.run.ledger)
        return StopReason.PROVIDER if tally.keys() == {"error"} and not self._was_answered() else stop

    def _agent(
        self, name: str, launched: int, iterations: int | None, pinned: Strategy | None, blame: _Blame
    ) -> StopReason:
        cards = Cards(self.services[0].board)
        failures = refusals = 0
        while iterations is None or launched < iterations:
            if failures >= _FAILURES_IN_A_ROW and not self._cool_down(failures - _FAILURES_IN_A_ROW):
                return StopReason.PROVIDER
            if refusals == _REFUSALS_IN_A_ROW:
                return StopReason.REFUSED
            if self.ending.is_set():
                return StopReason.WALL
            self.writer.refresh()
            card = cards.claim(name, pinned, blame.undecided())
            if not card and (iterations or not (self.is_fuzzing() or cards.claims(1))):
                break
            if not card:
                self.ending.wait(_IDLE_SECONDS)  # The fuzzer may yet open up new code.
                continue
            launched += 1
            try:
                ending = self._session(name, card, cards, blame)
                failures, refusals = 0, refusals + 1 if ending is SessionEnd.REFUSED else 0
            except BudgetExhausted:
                return StopReason.BUDGET
            except Cancelled:
                return StopReason.WALL
            except ProviderError as error:
                self.say(f"{name}: {error}")
                failures += 1
        return StopReason.ITERATIONS

    def _cool_down(self, times_before: int) -> bool:
        """Wait for a failing provider to recover, and return whether it is worth another try."""
        if times_before == len(_COOLING_SECONDS) or not self._was_answered():
            return False
        self.ending.wait(_COOLING_SECONDS[times_before])
        return True

    def _was_answered(self) -> bool:
        return any(unit.record.turns for unit in sessions(self.run.ledger))

    def _session(self, name: str, card: Card, cards: Cards, blame: _Blame) -> SessionEnd:
        counts_as_try = False
        try:
            probes = service_for(self.services, card.harness, card.file)
            context = SessionContext(probes, Finder(name, self.run.id), card)
            ending = Session(context, card, self.client, self.ending).work()
            counts_as_try = ending in _COUNTED_AS_TRIES
            if ending is SessionEnd.REFUSED:
                cards.set_aside(card)
        except ProviderError as error:
            # A card that makes the provider fail must not take every turn, and an outage must not use up the cards.
            counts_as_try = blame.falls_on(card, error)
            raise
        finally:
            cards.release(name, counts_as_try=counts_as_try)
        self.say(f"{name} on {card.function} ({card.strategy}): {ending}")
        return ending


_REPEATED = (probe.__name__, add_driver.__name__)
"""The only tools whose calls a replay runs again. The others only read, or change cards, which a replay must not do."""


def replay_agents(services: Sequence[ProbeService], client: Client, run: str, ending: threading.Event) -> None:
    """Repeat the recorded agents' probes and drivers, so that the crashes which they found are confirmed again."""
    assert isinstance(client.source, RecordingSource)
    for unit in client.source.unused(ModelJob.AGENTS):
        recorded, agent = unit.record, str(unit.agent)
        record = LaunchRecord(card=recorded.card, harness=recorded.harness, continued=recorded.continued)
        with client.launch(ModelJob.AGENTS, agent, record) as launch:
            context = SessionContext(service_for(services, recorded.harness), Finder(agent, run), None)
            conversation = new_conversation(for_runner=not context.admission)
            context.begin(record)
            assert isinstance(launch.responder, RecordingResponder)
            for _ in launch.responder.turns:
                if ending.is_set():
                    raise Cancelled("The replay was stopped.")
                for call in launch.ask(conversation).tool_calls[: toolbox.MOST_CALLS_IN_A_TURN]:
                    if call.name in _REPEATED:
                        toolbox.answer(context, call)
            record.outcome, record.turn_capped = recorded.outcome, recorded.turn_capped
