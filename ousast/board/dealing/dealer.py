"""Keeps the board stocked with the best cards that each strategy has left."""

import threading
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import islice
from typing import NamedTuple

from ousast.board.cards import Card, Cards, Scope
from ousast.board.dealing import drivers, fixes, fuzzing, invariants, lifetime, peers, properties, sarif, spec, variants
from ousast.board.dealing.brief import Brief
from ousast.board.dealing.codebase import Codebase
from ousast.board.dealing.directions import Directions
from ousast.board.dealing.prospect import Prospect, Scene
from ousast.board.dealing.routes import Route, routes
from ousast.board.driver_admission import DriverAdmission
from ousast.board.frontier import Frontier
from ousast.board.strategies import Strategy
from ousast.probe.build.manifest import Origin
from ousast.source.facts import Function
from ousast.storage import digest

_AFTER_BLOCKED_ROUTE = 0.5
_NO_ROUTE = 'No harness leads here. Call it from a driver, with add_driver: #include "{header}".'


class _Source(NamedTuple):
    prospects: Callable[[Scene], Iterable[Prospect]]
    open_cards: int = 8
    is_live: bool = False
    """Its prospects change with coverage or with the findings."""
    asks_for_driver: bool = False
    reaches_further: bool = False
    """It aims at code that never ran, so a known bug in the same function is no reason to stay away."""


_SOURCES = {
    Strategy.FRONTIER: _Source(fuzzing.frontier, 48, is_live=True, reaches_further=True),
    Strategy.BOUNDARY: _Source(fuzzing.boundaries, 12, is_live=True),
    Strategy.VARIANTS: _Source(variants.prospects, 12, is_live=True),
    Strategy.DRIVER: _Source(drivers.prospects, is_live=True, asks_for_driver=True, reaches_further=True),
    Strategy.SARIF: _Source(sarif.prospects, 12, reaches_further=True),
    Strategy.PAST_FIXES: _Source(fixes.prospects, 12),
    Strategy.PEER_FIXES: _Source(peers.prospects, 12),
    Strategy.INVARIANTS: _Source(invariants.prospects),
    Strategy.SPEC: _Source(spec.prospects),
    Strategy.LIFETIME: _Source(lifetime.prospects, asks_for_driver=True),
    Strategy.PROPERTIES: _Source(properties.prospects, asks_for_driver=True),
}
# A function keeps its card as it passes from the frontier to a review.
_SHARE_IDS = (Strategy.FRONTIER, Strategy.BOUNDARY)


class Dealer:
    def __init__(
        self, admission: DriverAdmission, pinned: Strategy | None = None, only: Set[Function] | None = None
    ) -> None:
        self._only = only
        self._admission = admission
        self._probes = probes = admission.probes
        self._strategies = [pinned] if pinned else list(Strategy)
        self._codebase = Codebase(probes.target, probes.prober.sandbox)
        self._cards = Cards(probes.board)
        self._lock = threading.Lock()
        self._prospects: dict[Strategy, list[Prospect]] = {}
        self._briefs: dict[tuple[str, str, str], str] = {}
        self._scene: Scene | None = None
        self._progress: object = None
        self._left: object = None

    def deal(self) -> None:
        """Bring the open cards up to date, if coverage or findings have grown or cards have been used up."""
        with self._lock:
            scene = self._current_scene()
            if scene is not self._scene or self._cards.left() != self._left:
                hands = (islice(self._cards_of(one, scene), _SOURCES[one].open_cards) for one in self._strategies)
                self._cards.deal(cards := [card for hand in hands for card in hand])
                dealt = {card.id for card in cards}
                self._briefs = {key: brief for key, brief in self._briefs.items() if key[0] in dealt}
                self._scene, self._left = scene, self._cards.left()

    def _current_scene(self) -> Scene:
        probes = self._probes
        findings = [entry for entry in probes.crashes.all() if entry.is_finding]
        added = [one for one in probes.in_service() if one.origin is Origin.MODEL and not one.caveat]
        progress = (probes.coverage.total(), [*map(probes.coverage.edges, added)], [entry.id for entry in findings])
        if self._scene and progress == self._progress:
            return self._scene
        self._progress = progress
        self._briefs.clear()
        self._prospects = {one: known for one, known in self._prospects.items() if not _SOURCES[one].is_live}
        frontier = Frontier(probes.prober, probes.coverage, self._codebase, self._codebase.ranking, added)
        return Scene(self._admission, self._codebase, frontier, findings)

    def _cards_of(self, strategy: Strategy, scene: Scene) -> Iterator[Card]:
        """The best first, and one at a time for each function."""
        if strategy not in self._prospects:
            found = _SOURCES[strategy].prospects(scene)
            wanted = (one for one in found if self._only is None or one.function in self._only)
            self._prospects[strategy] = sorted(wanted, key=lambda one: -one.score)
        passed_over: set[Function | None] = set() if _SOURCES[strategy].reaches_further else scene.broken
        for prospect in self._prospects[strategy]:
            if prospect.function not in passed_over and (card := self._card(strategy, prospect, scene)):
                passed_over.add(prospect.function)
                yield card

    def _card(self, strategy: Strategy, prospect: Prospect, scene: Scene) -> Card | None:
        function = prospect.function
        if not self._codebase.lines(function.file):  # It is ignored or secret, so an agent could not read it.
            return None
        marks = [] if strategy in _SHARE_IDS else filter(None, [strategy, prospect.about])
        card_id = digest(*marks, function.file, self._codebase.code(function))[:8]
        if self._cards.is_spent(card_id, basis := self._codebase.basis(function)):
            return None
        blocked = self._cards.blocked_routes(card_id) if prospect.scope is Scope.BROAD else {}
        route = None
        if not _SOURCES[strategy].asks_for_driver:
            ways = routes(self._codebase, scene.frontier, function, prospect.line or function.last_line, prospect.gate)
            route = next((way for way in ways if way.approach.harness.name not in blocked), None)
            if not (route or (prospect.is_worth_a_driver and function in self._admission.interface.by_definition)):
                return None
        harness = route.approach.harness.name if route else ""
        if (key := (card_id, prospect.ask, harness)) not in self._briefs:
            self._briefs[key] = self._brief(prospect, route, scene)
        return Card(
            id=card_id,
            kind=prospect.kind or strategy,
            function=function.name,
            file=function.file,
            harness=harness,
            score=prospect.score * _AFTER_BLOCKED_ROUTE ** len(blocked),
            brief=self._briefs[key],
            strategy=strategy,
            scope=prospect.scope,
            line=prospect.line if prospect.must_run_line else None,
            basis=basis,
        )

    def _brief(self, prospect: Prospect, route: Route | None, scene: Scene) -> str:
        brief = Brief(self._codebase)
        brief.say(prospect.ask)
        if threat := self._probes.prober.recipe.threat:
            brief.say(f"Threat model: {threat}")
        if not route:
            if prospect.is_worth_a_driver:
                brief.say(_NO_ROUTE.format(header=self._admission.interface.by_definition[prospect.function].include))
            prospect.show(brief)
            return str(brief)
        directions = Directions(scene, route)
        directions.summarise(brief)
        prospect.show(brief)
        directions.show_gate(brief)
        brief.macros(prospect.function)
        directions.show_callers(brief)
        brief.types(prospect.function)
        brief.callees(one for one in self._codebase.callees(prospect.function) if one not in scene.frontier.entered)
        return str(brief)
