"""Cards for a runner: reviewed leads that lack a proof, and public functions that take bytes or text."""

import re
import shlex
import threading
from collections.abc import Iterator, Set
from contextlib import closing
from functools import cache, partial

from ousast.cards.cards import Card, Cards
from ousast.cards.strategy import Strategy
from ousast.findings.leads import Lead, Leads, Standing
from ousast.findings.runner_probes import RunnerProbes
from ousast.runners.oracles.python import MARKER
from ousast.runners.testcases.detection import language_of_file
from ousast.settings.target import Language
from ousast.source import access
from ousast.source.caps import clip, harmless
from ousast.source.facts import Function, bare_name
from ousast.source.index import Index
from ousast.storage import digest

_OPEN_CARDS = 48
_SHOWN_LINES = 80
_LINE_WIDTH = 160
_HEAD_LINES = 6
_WATCHED = (Language.PYTHON, Language.NODE)
_TAKES_TEXT = {
    Language.GO: r"\[\]byte|\bstring\b|\bio\.Reader\b",
    Language.RUST: r"\[u8\b|Vec<u8>|\bstr\b|\bString\b|\bRead\b",
    Language.JAVA: r"\b(byte|char) ?\[\]|\b(String|CharSequence|ByteBuffer|InputStream|Reader)\b",
}
_HAZARD = r"\w\[[^\]]|\.unwrap\(|\.\(\w|\bgo func\b|\.(substring|charAt)\(| [-/%] "
_TESTCASES = {
    Language.PYTHON: "a Python script that imports the tree's packages",
    Language.NODE: 'a Node script that loads the tree, as in require("./tree")',
    Language.GO: "a Go program (package main) that imports the tree's packages. It runs under the race detector",
    Language.RUST: "a Rust program (fn main, edition 2021, no unsafe) that uses the tree's crates",
    Language.JAVA: "a Java class Testcase, in no package, with a main method",
}
_MARKERS = (
    f"Dangerous calls are watched and stopped. Make the harmless word {MARKER} a command of its own, {MARKER}(0) in"
    f" SQL or code, ../{MARKER} in a path, the host {MARKER}.invalid, or a property of a prototype."
)


class EntryDealer:
    def __init__(self, probes: RunnerProbes, only: Set[Function] | None = None) -> None:
        self._probes = probes
        self._language = probes.runner.setup.language
        self._cards = Cards(probes.board)
        self._lock = threading.Lock()
        self._served = cache(partial(access.lines, probes.runner.tree))
        with closing(Index(probes.target)) as index:
            program = index.program
            routines = {
                program.function(ref): program.routine(ref)
                for file in program.product
                if self._language in (Language.CUSTOM, language_of_file(file))
                for ref in program.refs(file)
            }
        functions = [function for function in routines if (only is None or function in only) and self._lines(function)]
        public = [one for one in functions if routines[one].exported and routines[one].parameters]
        self._stock = [*self._for_leads(functions), *sorted(self._for_entries(public), key=lambda one: -one[1].score)]

    def deal(self) -> None:
        """Whoever got a function with a finding would most likely be paid to find it again."""
        with self._lock:
            broken = [(one.file, one.line or 0) for one in self._probes.crashes.all() if one.is_finding]
            cards = [
                card
                for function, card in self._stock
                if not any(_holds(function, *place) for place in broken) and not self._cards.is_spent(card.id, card.id)
            ]
            self._cards.deal(cards[:_OPEN_CARDS])

    def _for_leads(self, functions: list[Function]) -> Iterator[tuple[Function, Card]]:
        """Only where the sinks are watched can an injection be proven."""
        leads: list[Lead] = Leads(self._probes.board).all(Standing.REVIEWED) if self._language in _WATCHED else []
        for lead in leads:
            if function := next(
                (one for one in functions if one.name == lead.function and one.file == lead.file), None
            ):
                ask = f"A review calls line {lead.line} {lead.kind}: {clip(lead.why, 400)}\nProve it. {_MARKERS}"
                yield function, self._card(function, Strategy.SARIF, lead.kind, lead.score, ask)

    def _for_entries(self, public: list[Function]) -> Iterator[tuple[Function, Card]]:
        for function in public:
            lines, language = self._lines(function), language_of_file(function.file)
            head = " ".join(lines[:_HEAD_LINES]).partition("{")[0]
            parameters = head.partition(bare_name(function.name))[2].partition(")")[0]
            is_hidden = language is Language.GO and "/internal/" in f"/{function.file}"
            if not is_hidden and (language not in _TAKES_TEXT or re.search(_TAKES_TEXT[language], parameters)):
                score = len(re.findall(_HAZARD, "\n".join(lines))) + len(lines) / _SHOWN_LINES
                ask = f"Find input on which {function.name}, or what it calls, fails."
                yield function, self._card(function, Strategy.BOUNDARY, "entry", score, ask)

    def _card(self, function: Function, strategy: Strategy, kind: str, score: float, ask: str) -> Card:
        lines, settings = self._lines(function), self._probes.runner.settings
        card_id = digest(kind, function.file, *lines)[:8]
        testcase = _TESTCASES.get(self._language, f"the input of `{shlex.join(settings.runner.command)}`")
        shown = enumerate(lines[:_SHOWN_LINES], function.first_line)
        parts = [
            ask,
            f"A testcase is {testcase}. {self._package()}".strip(),
            settings.threat and f"Threat model: {settings.threat}",
            f"\n{harmless(function.file)}:{function.first_line}-{function.last_line}",
            *(f"{number} {clip(line.expandtabs(2), _LINE_WIDTH)}" for number, line in shown),
        ]
        brief = "\n".join(filter(None, parts))
        return Card(card_id, kind, function.name, function.file, self._language, score, brief, strategy, basis=card_id)

    def _package(self) -> str:
        """The name that a testcase must import, which the card's code does not show."""
        manifest = {Language.GO: "go.mod", Language.RUST: "Cargo.toml"}.get(self._language)
        lines = access.lines(self._probes.runner.tree, manifest) if manifest else []
        named = next((line for line in lines if re.match(r"module |name ?=", line)), None)
        return f"{manifest} says: {clip(named, _LINE_WIDTH)}" if named else ""

    def _lines(self, function: Function) -> list[str]:
        return self._served(function.file)[function.first_line - 1 : function.last_line]


def _holds(function: Function, file: str | None, line: int) -> bool:
    return function.file == file and function.first_line <= line <= function.last_line
