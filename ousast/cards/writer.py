"""Turns the best drafts of each strategy into the open cards, for all the runners of a tree."""

import threading
from collections.abc import Iterator, Sequence, Set
from importlib import import_module
from itertools import islice
from pathlib import Path

from ousast.cards.brief import Brief
from ousast.cards.cards import MOST_OPEN, Card, Cards, Scope
from ousast.cards.codebase import LanguageCodebase, NativeCodebase
from ousast.cards.directions import directions_to
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter, capabilities_of
from ousast.cards.strategy import Strategy
from ousast.findings.probes import ProbeService
from ousast.runners.harness import NATIVE
from ousast.runners.runner import Runner
from ousast.source.facts import Function
from ousast.storage import digest

_DRAFTERS: dict[Strategy, Sequence[Drafter]] = {
    strategy: import_module(f"ousast.cards.strategies.{strategy.name.lower()}").DRAFTERS for strategy in Strategy
}
_SHARE_IDS = (Strategy.FRONTIER, Strategy.BOUNDARY)
"""These strategies give a function's card the same id.

So when the fuzzer first enters a function, its frontier card becomes a boundary card and keeps its history.
"""
_SCORE_LEFT_PER_BLOCKED_ROUTE = 0.5


class CardWriter:
    """A writer keeps the open cards up to date. Given `only`, it writes cards for those functions alone."""

    def __init__(
        self, services: Sequence[ProbeService], pinned: Strategy | None = None, only: Set[Function] | None = None
    ) -> None:
        self._cards = Cards(services[0].board)
        self._lock = threading.Lock()
        peer_folders: dict[str, Path | None] = {}
        strategies = [pinned] if pinned else list(Strategy)
        self._runners = [_RunnerCards(probes, strategies, only, peer_folders) for probes in services]
        self._written_for: object = None
        runners = [probes.runner for probes in services]
        self.notes = unserved(pinned, runners) + [
            f"The lines that agents' testcases run are not measured by the {runner.name} runner."
            for runner in runners
            if capabilities_of(runner).isdisjoint((Capability.EDGES, Capability.ORACLE))
        ]

    def refresh(self) -> None:
        """Write the cards anew if coverage or findings have grown, or cards have been used up."""
        with self._lock:
            progress = [one.catch_up() for one in self._runners]
            if (progress, self._cards.left()) != self._written_for:
                # Scores do not compare across languages, so each runner has an equal part of what a claim looks at.
                most = MOST_OPEN // len(self._runners)
                self._cards.replace_open([card for one in self._runners for card in one.best_cards(most)])
                self._written_for = progress, self._cards.left()


def unserved(pinned: Strategy | None, runners: Sequence[Runner]) -> list[str]:
    """Return a note for the user if the strategy that they chose, `pinned`, works with none of these runners."""
    if not pinned or any(_drafter_for(pinned, runner) for runner in runners):
        return []
    needs = " or ".join(" and ".join(drafter.needs) for drafter in _DRAFTERS[pinned])
    names = " and ".join(runner.name for runner in runners)
    lack = "runners lack" if runners[1:] else "runner lacks"
    return [f"No {pinned} cards are written: that strategy needs {needs}, which the {names} {lack}."]


def _drafter_for(strategy: Strategy, runner: Runner) -> Drafter | None:
    return next((one for one in _DRAFTERS[strategy] if capabilities_of(runner).issuperset(one.needs)), None)


class _RunnerCards:
    """The cards of one runner. Their drafts and texts are kept until coverage or the findings change."""

    def __init__(
        self,
        probes: ProbeService,
        strategies: Sequence[Strategy],
        only: Set[Function] | None,
        peer_folders: dict[str, Path | None],
    ) -> None:
        runner = probes.runner
        self._probes = probes
        self._only = only
        self._cards = Cards(probes.board)
        self._codebase = NativeCodebase(runner) if runner.name == NATIVE else LanguageCodebase(runner)
        self._drafters = {one: drafter for one in strategies if (drafter := _drafter_for(one, runner))}
        self._context = CardContext(probes, self._codebase, peer_folders)
        self._progress: object = None
        self._drafts: dict[Strategy, list[CardDraft]] = {}
        self._briefs: dict[tuple[str, str, str], str] = {}

    def catch_up(self) -> object:
        """Drop cached drafts and card texts if coverage or findings have changed.

        Return a value that the caller can compare with the previous one to detect such a change.
        """
        context = CardContext(self._probes, self._codebase, self._context.peer_folders)
        progress = context.progress()
        if progress != self._progress:
            self._context, self._progress = context, progress
            self._briefs.clear()
            self._drafts = {one: known for one, known in self._drafts.items() if not self._drafters[one].is_live}
        return progress

    def best_cards(self, most: int) -> list[Card]:
        """Return the best cards that each strategy has left, but no more than `most` of any."""
        cards = [
            card
            for strategy, drafter in self._drafters.items()
            for card in islice(self._cards_of(strategy, drafter), min(drafter.open_cards, most))
        ]
        ids = {card.id for card in cards}
        self._briefs = {key: brief for key, brief in self._briefs.items() if key[0] in ids}
        return cards

    def _cards_of(self, strategy: Strategy, drafter: Drafter) -> Iterator[Card]:
        """Yield the strategy's cards, the best first, with at most one for each function."""
        if strategy not in self._drafts:
            wanted = (one for one in drafter.drafts(self._context) if self._only is None or one.function in self._only)
            self._drafts[strategy] = sorted(wanted, key=lambda one: -one.score)
        passed_over = set() if drafter.ignores_findings else set(self._context.broken)
        for draft in self._drafts[strategy]:
            if draft.function not in passed_over and (card := self._card(strategy, drafter, draft)):
                passed_over.add(draft.function)
                yield card

    def _card(self, strategy: Strategy, drafter: Drafter, draft: CardDraft) -> Card | None:
        function = draft.function
        if not self._codebase.body(function):  # The file is ignored or secret, so an agent could not read it.
            return None
        card_id, basis = self._id_and_basis(strategy, draft)
        if self._cards.is_spent(card_id, basis):
            return None
        blocked = self._cards.blocked_routes(card_id) if draft.scope is Scope.BROAD else {}
        if not (directions := directions_to(self._context, draft, blocked, asks_for_driver=drafter.asks_for_driver)):
            return None
        if (key := (card_id, draft.ask, directions.harness)) not in self._briefs:
            brief = Brief(self._codebase)
            brief.say(draft.ask)
            if directions.preface:
                brief.say(directions.preface)
            if threat := self._probes.runner.settings.threat:
                brief.say(f"Threat model: {threat}")
            directions.show(brief)
            self._briefs[key] = str(brief)
        return Card(
            id=card_id,
            kind=draft.kind or strategy,
            function=function.name,
            file=function.file,
            harness=directions.harness,
            score=draft.score * _SCORE_LEFT_PER_BLOCKED_ROUTE ** len(blocked),
            brief=self._briefs[key],
            strategy=strategy,
            scope=draft.scope,
            line=draft.line if draft.must_run_line else None,
            basis=basis,
        )

    def _id_and_basis(self, strategy: Strategy, draft: CardDraft) -> tuple[str, str]:
        function = draft.function
        if draft.stands_alone:
            card_id = digest(draft.kind or strategy, function.file, *self._codebase.body(function))[:8]
            return card_id, card_id
        marks = [] if strategy in _SHARE_IDS else filter(None, [strategy, draft.about])
        return digest(*marks, function.file, self._codebase.code(function))[:8], self._codebase.basis(function)
