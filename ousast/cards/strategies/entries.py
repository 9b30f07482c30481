"""Cards for a runner: reviewed leads that lack a proof, and public functions that take bytes or text."""

import re
from collections.abc import Iterator, Set
from contextlib import closing
from functools import cache, partial

from ousast.cards.cards import Card, Cards
from ousast.cards.strategy import Strategy
from ousast.findings.leads import Lead, Leads, Standing
from ousast.findings.probes import ProbeService
from ousast.runners.oracles.markers import MARKER
from ousast.runners.registry import language_of_file
from ousast.runners.testcases.language import language_named
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.source import access
from ousast.source.caps import clip, harmless
from ousast.source.facts import Function, bare_name
from ousast.source.index import Index
from ousast.storage import digest

_OPEN_CARDS = 48
_SHOWN_LINES = 80
_LINE_WIDTH = 160
_HEAD_LINES = 6
_HAZARD = r"\w\[[^\]]|\.unwrap\(|\.\(\w|\bgo func\b|\.(substring|charAt)\(| [-/%] "
_MARKERS = (
    f"Dangerous calls are watched and stopped. Make the harmless word {MARKER} a command of its own, {MARKER}(0) in"
    f" SQL or code, ../{MARKER} in a path, the host {MARKER}.invalid, or a property of a prototype."
)


class EntryCards:
    def __init__(self, probes: ProbeService, only: Set[Function] | None = None) -> None:
        assert isinstance(probes.runner, TestcaseRunner)
        self._probes = probes
        self._language = probes.runner.language
        self._cards = Cards(probes.board)
        self._served = cache(partial(access.lines, probes.runner.tree))
        with closing(Index(probes.target)) as index:
            program = index.program
            routines = {
                program.function(ref): program.routine(ref)
                for file in program.product
                if self._language.covers(file)
                for ref in program.refs(file)
            }
        functions = [function for function in routines if (only is None or function in only) and self._lines(function)]
        public = [one for one in functions if routines[one].exported and routines[one].parameters]
        self._functions = functions
        self._entry_cards = sorted(self._for_entries(public), key=lambda one: -one[1].score)

    def notes(self, pinned: Strategy | None) -> Iterator[str]:
        if pinned not in (None, Strategy.BOUNDARY, Strategy.SARIF):
            yield f"A runner has no {pinned} cards, only `boundary` and `sarif` ones."
        if not self._language.oracle:
            yield f"The lines that agents' testcases run are not measured by the {self._language.name} runner."

    def progress(self) -> object:
        return self._probes.crashes.finding_ids(), [
            lead.id for lead in Leads(self._probes.board).all(Standing.REVIEWED)
        ]

    def cards(self) -> list[Card]:
        """Whoever got a function with a finding would most likely be paid to find it again."""
        broken = [(one.file, one.line or 0) for one in self._probes.crashes.all() if one.is_finding]
        cards = [
            card
            for function, card in (*self._for_leads(self._functions), *self._entry_cards)
            if not any(_holds(function, *place) for place in broken) and not self._cards.is_spent(card.id, card.id)
        ]
        return cards[:_OPEN_CARDS]

    def _for_leads(self, functions: list[Function]) -> Iterator[tuple[Function, Card]]:
        """Only where the sinks are watched can an injection be proven."""
        leads: list[Lead] = Leads(self._probes.board).all(Standing.REVIEWED) if self._language.oracle else []
        for lead in leads:
            if function := next(
                (one for one in functions if one.name == lead.function and one.file == lead.file), None
            ):
                ask = f"A review calls line {lead.line} {lead.kind}: {clip(lead.why, 400)}\nProve it. {_MARKERS}"
                yield function, self._card(function, Strategy.SARIF, lead.kind, lead.score, ask)

    def _for_entries(self, public: list[Function]) -> Iterator[tuple[Function, Card]]:
        for function in public:
            lines, name = self._lines(function), language_of_file(function.file)
            language = language_named(name, self._language.target, self._language.settings) if name else self._language
            head = " ".join(lines[:_HEAD_LINES]).partition("{")[0]
            parameters = head.partition(bare_name(function.name))[2].partition(")")[0]
            if language.is_importable(function.file) and re.search(language.takes_text, parameters):
                score = len(re.findall(_HAZARD, "\n".join(lines))) + len(lines) / _SHOWN_LINES
                ask = f"Find input on which {function.name}, or what it calls, fails."
                yield function, self._card(function, Strategy.BOUNDARY, "entry", score, ask)

    def _card(self, function: Function, strategy: Strategy, kind: str, score: float, ask: str) -> Card:
        lines, settings = self._lines(function), self._probes.runner.settings
        card_id = digest(kind, function.file, *lines)[:8]
        hint = clip(self._language.import_hint(self._probes.runner.tree, function.file), _LINE_WIDTH)
        shown = enumerate(lines[:_SHOWN_LINES], function.first_line)
        parts = [
            ask,
            f"A testcase is {self._language.testcase_description}. {hint}".strip(),
            settings.threat and f"Threat model: {settings.threat}",
            f"\n{harmless(function.file)}:{function.first_line}-{function.last_line}",
            *(f"{number} {clip(line.expandtabs(2), _LINE_WIDTH)}" for number, line in shown),
        ]
        brief = "\n".join(filter(None, parts))
        return Card(
            card_id, kind, function.name, function.file, self._language.name, score, brief, strategy, basis=card_id
        )

    def _lines(self, function: Function) -> list[str]:
        return self._served(function.file)[function.first_line - 1 : function.last_line]


def _holds(function: Function, file: str | None, line: int) -> bool:
    return function.file == file and function.first_line <= line <= function.last_line
