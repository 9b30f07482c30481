"""Writes cards from the frontier, each with all that an agent needs to start."""

import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from ousast.board.cards import Card, Cards
from ousast.board.dealing.driver_cards import DriverCards
from ousast.board.frontier import Frontier, Kind, Lead
from ousast.board.strategies import Strategy
from ousast.board.workshop import Workshop
from ousast.errors import UsageError
from ousast.probe.build.manifest import TREE, Harness, Origin
from ousast.probe.fuzzer import has_knobs
from ousast.source import reading
from ousast.source.guards import Guard, guards
from ousast.source.index import Function
from ousast.source.ranking import Ranking
from ousast.source.survey import Survey
from ousast.storage import digest

_OPEN_CARDS = 48
_BRIEF_CHARACTERS = 8000
_WHOLE_FUNCTION_LINES = 70
_LINES_BEFORE_GATE = 45
_LONGEST_DEFINITION = 1200
_LONGEST_DRIVER = 2500
_SHOWN_GUARDS = 8
_SHOWN_CALLERS = 3
_SHOWN_INPUT_BYTES = 120
_SHOWN_MACROS = 8
_MACRO = re.compile(r"\b(?!NULL)[A-Z][A-Z\d_]{2,}\b")
_CALL_OR_MACRO = re.compile(rf"\b\w+(?=\s*\()|{_MACRO.pattern}")
_KNOBS_EXPLAINED = (
    " Flags are 0, unless it starts with b'\\xf0KNB', two little-endian 32-bit flag words"
    " and 8 bytes that choose options."
)

_ASKS = {
    Kind.FRONTIER: "The fuzzer never entered {name}. Get an input into it, and break it.",
    Kind.BRANCH: "The fuzzer never ran line {line} of {name}. Get an input there, and break it.",
    Kind.REVIEW: "The fuzzer runs {name} without a crash. Look for a boundary value that it has missed.",
}


class Dealer:
    def __init__(self, workshop: Workshop, pinned: Strategy | None = None) -> None:
        self._bench = bench = workshop.bench
        self._driver_cards = DriverCards(workshop.interface)
        self._coverage = bench.coverage
        self._index = Survey(bench.target)
        self._ranking = Ranking(bench.target, self._index, bench.prober.sandbox)
        self._cards = Cards(bench.board)
        self._lock = threading.Lock()
        self._dealt_at: object = None

    def deal(self) -> None:
        """Bring the open cards up to date, if coverage or findings have grown or the cards have run low."""
        with self._lock:
            findings = [entry for entry in self._bench.crashes.all() if entry.is_finding]
            added = [one for one in self._bench.in_service() if one.origin is Origin.MODEL and not one.caveat]
            edges = [self._coverage.total(), *map(self._coverage.edges, added)]
            state = (edges, len(findings), sum(self._cards.left().values()) < _OPEN_CARDS // 2)
            if state == self._dealt_at:
                return
            frontier = Frontier(self._bench.prober, self._coverage, self._index, self._ranking, added)
            # An agent that reviews a function with a known bug would most likely be paid to find it again.
            broken = {self._index.function_at(one.file, one.line) for one in findings if one.file and one.line}
            leads = {
                digest(lead.function.file, frontier.code(lead.function))[:8]: lead
                for lead in frontier.leads()
                if not (lead.kind is Kind.REVIEW and lead.function in broken)
            }
            best = [(card_id, lead) for card_id, lead in leads.items() if not self._cards.is_spent(card_id, "")][
                :_OPEN_CARDS
            ]
            cards = [self._card(card_id, lead, frontier) for card_id, lead in best]
            self._cards.deal([*cards, *self._driver_cards.cards(frontier, self._cards)])
            self._dealt_at = state

    def _card(self, card_id: str, lead: Lead, frontier: Frontier) -> Card:
        (harness,) = self._bench.prober.choose(lead.nearest[1].harness)
        function = lead.function
        brief = "\n".join(self._brief(lead, harness, frontier))
        return Card(card_id, lead.kind, function.name, function.file, harness.name, lead.score, brief)

    def _brief(self, lead: Lead, harness: Harness, frontier: Frontier) -> Iterator[str]:
        target, function, gate = self._bench.target, lead.function, lead.gate
        yield _ASKS[lead.kind].format(name=f"{function.name} ({function.file}:{function.first_line})", line=lead.line)
        yield f"Harness {harness.name}: {self._feeding(harness)}"
        path = self._path(gate, harness, frontier) + [function] * (function != gate)
        yield "Path: " + " > ".join(step.name for step in path)
        in_the_way = guards(target.source, gate, lead.line, function.name)[-_SHOWN_GUARDS:]
        if in_the_way and lead.kind is not Kind.REVIEW:
            yield f"Guards in {gate.name} before line {lead.line}:"
            yield from (f"  {guard.line} {guard.text}" for guard in in_the_way)
        line, reach = lead.nearest
        if (data := self._bench.corpus.find(harness, reach.input)) is not None:
            shown = f"{data[:_SHOWN_INPUT_BYTES]!r}{'...' if data[_SHOWN_INPUT_BYTES:] else ''}"
            yield f"This input ({len(data)} bytes) gets only as far as line {line} of {gate.name}: {shown}"
        room = _BRIEF_CHARACTERS
        for text in self._code(lead, path, in_the_way):
            if len(text) <= room:
                room -= len(text)
                yield f"\n{text}"

    def _code(self, lead: Lead, path: list[Function], in_the_way: list[Guard]) -> Iterator[str]:
        """In the order of need: the function, its gate, what they name, and likewise the callers."""
        target, function, gate = self._bench.target, lead.function, lead.gate

        def up_to(shown: Function, line: int) -> str:
            first, last = shown.first_line, shown.last_line
            if last - first > _WHOLE_FUNCTION_LINES:
                first = max(first, line - _LINES_BEFORE_GATE)
                last = min(last, first + _WHOLE_FUNCTION_LINES)
            return reading.excerpt(target, shown.file, first, last)

        own_code = up_to(function, lead.line if lead.kind is Kind.BRANCH else function.first_line)
        yield own_code
        if gate != function:
            yield up_to(gate, lead.line)
        shown = {step.name for step in path}
        yield from self._named_in(in_the_way, shown)
        yield from self._definitions(_MACRO.findall(own_code)[:_SHOWN_MACROS], shown)
        # An input may have passed a caller's checksum by luck, and any change to it must pass again.
        for caller, callee in reversed(list(pairwise(path[: path.index(gate) + 1]))[-_SHOWN_CALLERS:]):
            if caller.last_line - caller.first_line <= _WHOLE_FUNCTION_LINES / 2:
                yield up_to(caller, caller.first_line)
                line = next(call.line for call in self._index.callers(callee) if call.caller == caller)
                yield from self._named_in(guards(target.source, caller, line, callee.name), shown)

    def _named_in(self, conditions: list[Guard], shown: set[str]) -> Iterator[str]:
        """The short definitions of the functions and macros in these guards, the nearest first."""
        return self._definitions(_CALL_OR_MACRO.findall(" ".join(guard.text for guard in reversed(conditions))), shown)

    def _definitions(self, names: list[str], shown: set[str]) -> Iterator[str]:
        for name in names:
            if name not in shown:
                shown.add(name)
                with suppress(UsageError):
                    if len(text := reading.read(self._bench.target, name)) < _LONGEST_DEFINITION:
                        yield text

    def _path(self, gate: Function, harness: Harness, frontier: Frontier) -> list[Function]:
        """The shortest chain of entered callers from the harness's entry, or else the longest one found."""
        chains, seen = deque([[gate]]), {gate}
        while True:
            chain = chains.popleft()
            for call in self._index.callers(chain[0]):
                if call.caller in frontier.entered and call.caller not in seen:
                    seen.add(call.caller)
                    chains.append([call.caller, *chain])
            if chain[0].name == harness.entry or not chains:
                return chain

    def _feeding(self, harness: Harness) -> str:
        file = harness.unit.file.removeprefix(TREE)
        if harness.origin is Origin.PROGRAM:
            return f"runs `{' '.join(harness.arguments)} <input` ({file}), where `input` is the testcase."
        if harness.origin is Origin.TREE:
            return f"the libFuzzer driver {file}."
        source = (self._bench.prober.build.folder / file).read_text(errors="replace")
        if harness.origin is Origin.MODEL:
            return f"a driver that an agent added.\n{source[:_LONGEST_DRIVER]}"
        knobs = _KNOBS_EXPLAINED if has_knobs(self._bench.prober.build, harness) else ""
        return f"gives the testcase to {harness.entry}.{knobs}"
