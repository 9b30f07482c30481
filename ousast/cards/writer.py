"""Keeps the board stocked with the best cards that each strategy has left."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import islice
from typing import NamedTuple

from ousast.cards.brief import Brief
from ousast.cards.cards import Card, Cards, Scope
from ousast.cards.codebase import Codebase
from ousast.cards.directions import Directions
from ousast.cards.draft import CardContext, CardDraft
from ousast.cards.driver_admission import DriverAdmission, admission_for
from ousast.cards.frontier import Frontier
from ousast.cards.routes import CallRoute, routes
from ousast.cards.strategies import (
    drivers,
    fixes,
    fuzzing,
    invariants,
    lifetime,
    peers,
    properties,
    sarif,
    spec,
    variants,
)
from ousast.cards.strategies.entries import EntryCards
from ousast.cards.strategy import Strategy
from ousast.findings.probes import ProbeService
from ousast.runners.native.build.manifest import native
from ousast.runners.runner import Origin
from ousast.source.facts import Function
from ousast.storage import digest

_AFTER_BLOCKED_ROUTE = 0.5
_NO_ROUTE = 'No harness leads here. Call it from a driver, with add_driver: #include "{header}".'


class _Source(NamedTuple):
    drafts: Callable[[CardContext], Iterable[CardDraft]]
    open_cards: int = 8
    is_live: bool = False
    """Its prospects change with coverage or with the findings."""
    asks_for_driver: bool = False
    reaches_further: bool = False
    """It aims at code that never ran, so a known bug in the same function is no reason to stay away."""


_SOURCES = {
    Strategy.FRONTIER: _Source(fuzzing.frontier, 48, is_live=True, reaches_further=True),
    Strategy.BOUNDARY: _Source(fuzzing.boundaries, 12, is_live=True),
    Strategy.VARIANTS: _Source(variants.drafts, 12, is_live=True),
    Strategy.DRIVER: _Source(drivers.drafts, is_live=True, asks_for_driver=True, reaches_further=True),
    Strategy.SARIF: _Source(sarif.drafts, 12, reaches_further=True),
    Strategy.PAST_FIXES: _Source(fixes.drafts, 12),
    Strategy.PEER_FIXES: _Source(peers.drafts, 12),
    Strategy.INVARIANTS: _Source(invariants.drafts),
    Strategy.SPEC: _Source(spec.drafts),
    Strategy.LIFETIME: _Source(lifetime.drafts, asks_for_driver=True),
    Strategy.PROPERTIES: _Source(properties.drafts, asks_for_driver=True),
}
# A function keeps its card as it passes from the frontier to a review.
_SHARE_IDS = (Strategy.FRONTIER, Strategy.BOUNDARY)


class CardWriter:
    """It keeps the open cards of all the runners up to date."""

    def __init__(
        self, services: Sequence[ProbeService], pinned: Strategy | None = None, only: Set[Function] | None = None
    ) -> None:
        self._cards = Cards(services[0].board)
        self._lock = threading.Lock()
        self._native = [_NativeCards(one, pinned, only) for one in map(admission_for, services) if one]
        self._entries = [EntryCards(probes, only) for probes in services if not probes.runner.takes_drivers]
        self.notes = [note for entries in self._entries for note in entries.notes(None if self._native else pinned)]
        self._dealt_for: object = None

    def deal(self) -> None:
        """Write the cards anew if coverage or findings have grown, or cards have been used up."""
        with self._lock:
            progress = [*(one.progress() for one in self._native), *(one.progress() for one in self._entries)]
            if (progress, self._cards.left()) != self._dealt_for:
                cards = [card for one in self._native for card in one.cards()]
                self._cards.deal([*cards, *(card for one in self._entries for card in one.cards())])
                self._dealt_for = progress, self._cards.left()


class _NativeCards:
    def __init__(self, admission: DriverAdmission, pinned: Strategy | None, only: Set[Function] | None) -> None:
        self._only = only
        self._admission = admission
        self._probes = probes = admission.probes
        self._strategies = [pinned] if pinned else list(Strategy)
        self._codebase = Codebase(probes.target, probes.runner.sandbox)
        self._cards = Cards(probes.board)
        self._drafts: dict[Strategy, list[CardDraft]] = {}
        self._briefs: dict[tuple[str, str, str], str] = {}
        self._context: CardContext | None = None
        self._progress: object = None

    def progress(self) -> object:
        self._context = self._current_context()
        return self._progress

    def cards(self) -> list[Card]:
        context = self._context or self._current_context()
        best = (islice(self._cards_of(one, context), _SOURCES[one].open_cards) for one in self._strategies)
        cards = [card for of_strategy in best for card in of_strategy]
        dealt = {card.id for card in cards}
        self._briefs = {key: brief for key, brief in self._briefs.items() if key[0] in dealt}
        return cards

    def _current_context(self) -> CardContext:
        probes, runner = self._probes, self._admission.runner
        findings = [entry for entry in probes.crashes.all() if entry.is_finding]
        added = [native(one) for one in probes.in_service() if one.origin is Origin.MODEL and not one.caveat]
        progress = (runner.coverage.total(), [*map(runner.coverage.edges, added)], [entry.id for entry in findings])
        if self._context and progress == self._progress:
            return self._context
        self._progress = progress
        self._briefs.clear()
        self._drafts = {one: known for one, known in self._drafts.items() if not _SOURCES[one].is_live}
        frontier = Frontier(runner, runner.coverage, self._codebase, self._codebase.ranking, added)
        return CardContext(self._admission, self._codebase, frontier, findings)

    def _cards_of(self, strategy: Strategy, context: CardContext) -> Iterator[Card]:
        """The best first, and one at a time for each function."""
        if strategy not in self._drafts:
            found = _SOURCES[strategy].drafts(context)
            wanted = (one for one in found if self._only is None or one.function in self._only)
            self._drafts[strategy] = sorted(wanted, key=lambda one: -one.score)
        passed_over: set[Function | None] = set() if _SOURCES[strategy].reaches_further else context.broken
        for draft in self._drafts[strategy]:
            if draft.function not in passed_over and (card := self._card(strategy, draft, context)):
                passed_over.add(draft.function)
                yield card

    def _card(self, strategy: Strategy, draft: CardDraft, context: CardContext) -> Card | None:
        function = draft.function
        if not self._codebase.lines(function.file):  # It is ignored or secret, so an agent could not read it.
            return None
        marks = [] if strategy in _SHARE_IDS else filter(None, [strategy, draft.about])
        card_id = digest(*marks, function.file, self._codebase.code(function))[:8]
        if self._cards.is_spent(card_id, basis := self._codebase.basis(function)):
            return None
        blocked = self._cards.blocked_routes(card_id) if draft.scope is Scope.BROAD else {}
        route = None
        if not _SOURCES[strategy].asks_for_driver:
            ways = routes(self._codebase, context.frontier, function, draft.line or function.last_line, draft.gate)
            route = next((way for way in ways if way.approach.harness.name not in blocked), None)
            if not (route or (draft.is_worth_a_driver and function in self._admission.interface.by_definition)):
                return None
        harness = route.approach.harness.name if route else ""
        if (key := (card_id, draft.ask, harness)) not in self._briefs:
            self._briefs[key] = self._brief(draft, route, context)
        return Card(
            id=card_id,
            kind=draft.kind or strategy,
            function=function.name,
            file=function.file,
            harness=harness,
            score=draft.score * _AFTER_BLOCKED_ROUTE ** len(blocked),
            brief=self._briefs[key],
            strategy=strategy,
            scope=draft.scope,
            line=draft.line if draft.must_run_line else None,
            basis=basis,
        )

    def _brief(self, draft: CardDraft, route: CallRoute | None, context: CardContext) -> str:
        brief = Brief(self._codebase)
        brief.say(draft.ask)
        if threat := self._probes.runner.settings.threat:
            brief.say(f"Threat model: {threat}")
        if not route:
            if draft.is_worth_a_driver:
                brief.say(_NO_ROUTE.format(header=self._admission.interface.by_definition[draft.function].include))
            draft.show(brief)
            return str(brief)
        directions = Directions(context, route)
        directions.summarise(brief)
        draft.show(brief)
        directions.show_gate(brief)
        brief.macros(draft.function)
        directions.show_callers(brief)
        brief.types(draft.function)
        brief.callees(one for one in self._codebase.callees(draft.function) if one not in context.frontier.entered)
        return str(brief)
