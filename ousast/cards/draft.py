"""The types that card strategies work with: what they need of a runner, their input, and the drafts they return."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import Codebase, LanguageCodebase, NativeCodebase
from ousast.cards.frontier import Frontier
from ousast.findings.leads import Leads
from ousast.findings.probes import ProbeService
from ousast.runners.harness import Origin
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.build.manifest import NativeHarness, native
from ousast.runners.native.runner import NativeRunner
from ousast.runners.runner import Runner
from ousast.runners.testcases.language import Language
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.source.facts import Call, Function
from ousast.source.leads.lead import LeadStatus
from ousast.text import harmless


class Capability(StrEnum):
    """Something that only some runners offer. The values are shown to the user."""

    EDGES = "edge coverage"
    LINES = "line coverage"
    DRIVERS = "added drivers"
    SANITIZERS = "sanitizers"
    ORACLE = "an oracle"


def capabilities_of(runner: Runner) -> set[Capability]:
    if not isinstance(runner, TestcaseRunner):
        return {Capability.EDGES, Capability.DRIVERS, Capability.SANITIZERS}
    if runner.language.oracle:
        return {Capability.ORACLE, Capability.LINES}
    return {Capability.LINES} if runner.language.can_fuzz else set()


class CardContext:
    """What the card strategies know about one runner. It is made anew whenever coverage or the findings change."""

    def __init__(self, probes: ProbeService, codebase: Codebase, peer_folders: dict[str, Path | None]) -> None:
        self.probes = probes
        self.runner = probes.runner
        self.codebase = codebase
        self.capabilities = capabilities_of(probes.runner)
        self.peer_folders = peer_folders
        """The folder of each peer that has been fetched. A peer is another repository whose fixes are studied.

        All runners share this dict, so that no peer is fetched twice.
        """
        self.findings = [crash for crash in probes.crashes.all() if crash.is_finding]
        self.reviewed = Leads(probes.board).all(LeadStatus.REVIEWED) if Capability.ORACLE in self.capabilities else []

    def progress(self) -> object:
        """Return a value that changes whenever coverage, the findings or the reviewed leads do."""
        runner, ids = self.runner, ([one.id for one in self.findings], [lead.id for lead in self.reviewed])
        if isinstance(runner, TestcaseRunner):
            return ids, set(runner.stage.folder.glob("lines/*.json"))
        coverage = self.native.coverage
        return ids, coverage.total(), [*map(coverage.edges, self._added_drivers)]

    @cached_property
    def broken(self) -> set[Function]:
        """The functions that already have a finding. An agent sent there would most likely find the known bug again."""
        places = ((one.file, one.line) for one in self.findings if one.file and one.line)
        return {function for place in places for function in self.codebase.functions_around(*place)}

    @property
    def native(self) -> NativeRunner:
        """The runner as a `NativeRunner`. Use this only for C and C++."""
        assert isinstance(self.runner, NativeRunner)
        return self.runner

    @property
    def language(self) -> Language:
        """The runner's language. Use this only for languages other than C and C++."""
        assert isinstance(self.runner, TestcaseRunner)
        return self.runner.language

    @property
    def language_code(self) -> LanguageCodebase:
        """The codebase as a `LanguageCodebase`. Use this only for languages other than C and C++."""
        assert isinstance(self.codebase, LanguageCodebase)
        return self.codebase

    @property
    def interface(self) -> Interface:
        """What the library's public headers declare. Use this only if the runner has `Capability.DRIVERS`."""
        return self.native.interface

    @cached_property
    def frontier(self) -> Frontier:
        """The places that the fuzzer did not get past. Use this only if the runner has `Capability.EDGES`."""
        assert isinstance(self.codebase, NativeCodebase)
        return Frontier(self.native, [*self.native.trusted, *self._added_drivers], self.codebase)

    def is_public(self, function: Function) -> bool:
        if Capability.DRIVERS in self.capabilities:
            return function in self.interface.by_definition
        return self.language_code.is_exported(function)

    @cached_property
    def _added_drivers(self) -> list[NativeHarness]:
        return [native(one) for one in self.probes.in_service() if one.origin is Origin.MODEL and not one.caveat]


class CardDraft(NamedTuple):
    """A strategy's proposal for a card. The card's text is written later, and only for the best proposals."""

    function: Function
    score: float
    ask: str
    show: Callable[[Brief], None]
    """A function that adds the evidence and the code to the card's text, with what is most needed first."""
    scope: Scope = Scope.SITE
    about: str = ""
    """A word that tells apart the cards that one strategy may have for one function."""
    kind: str | None = None
    """The card's kind, if that is not the name of its strategy."""
    blocked_call: Call | None = None
    """The call, on the way to the function, that no input has got to yet."""
    line: int | None = None
    """The line of interest. The card shows the input that has come nearest to it."""
    must_run_line: bool = False
    has_strong_evidence: bool = False
    """Whether to write the card even if no route for an input to the function is known.

    In C and C++ the function must then be public, so that the agent can write a driver for it.
    """
    stands_alone: bool = False
    """Whether the card shows only its own function, without callers or callees.

    Once such a card is closed, it is offered to agents again only if that function itself changes.
    """


class Drafter(NamedTuple):
    """A function that proposes a strategy's cards, with what it needs of a runner.

    A strategy may have several. A runner uses the first whose `needs` it meets.
    """

    drafts: Callable[[CardContext], Iterable[CardDraft]]
    needs: tuple[Capability, ...] = ()
    open_cards: int = 8
    is_live: bool = False
    """Whether the drafts must be made again when coverage, findings or reviews change."""
    asks_for_driver: bool = False
    ignores_findings: bool = False
    """Whether to write cards even for functions with a known bug. That suits cards for code that has never run."""


def named(function: Function) -> str:
    return f"{function.name} ({harmless(function.file)}:{function.first_line})"
