"""What a strategy needs of a runner, what it is given, and the drafts that it gives back."""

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
    """What the strategies know about one runner. A new context is made whenever its `progress` has changed."""

    def __init__(self, probes: ProbeService, codebase: Codebase, peer_folders: dict[str, Path | None]) -> None:
        self.probes = probes
        self.runner = probes.runner
        self.codebase = codebase
        self.capabilities = capabilities_of(probes.runner)
        self.peer_folders = peer_folders
        """The peers that have been fetched. All runners share this, so that none is fetched twice."""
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
        """The functions with a finding. An agent there would most likely be paid to find the known bug again."""
        places = ((one.file, one.line) for one in self.findings if one.file and one.line)
        return {function for place in places for function in self.codebase.functions_around(*place)}

    @property
    def native(self) -> NativeRunner:
        """The runner, which must be that of C and C++."""
        assert isinstance(self.runner, NativeRunner)
        return self.runner

    @property
    def language(self) -> Language:
        """The runner's language, which must not be C or C++."""
        assert isinstance(self.runner, TestcaseRunner)
        return self.runner.language

    @property
    def language_code(self) -> LanguageCodebase:
        """The codebase, which must not be in C or C++."""
        assert isinstance(self.codebase, LanguageCodebase)
        return self.codebase

    @property
    def interface(self) -> Interface:
        """The public headers. They need Capability.DRIVERS."""
        return self.native.interface

    @cached_property
    def frontier(self) -> Frontier:
        """The places where the fuzzer stopped. They need Capability.EDGES."""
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
    """A draft is a card without its text, which is written only for the best drafts."""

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
    """The call at which inputs are known to stop on their way to the function."""
    line: int | None = None
    """The line of interest. The card shows the input that has come nearest to it."""
    must_run_line: bool = False
    has_strong_evidence: bool = False
    """Whether the function gets its card even when no way to it is known. In C it must then be public."""
    stands_alone: bool = False
    """Whether the card shows only its own function, so that no change to other code reopens it."""


class Drafter(NamedTuple):
    """One way to draft a strategy's cards. A runner gets the first of a strategy's drafters that it can serve."""

    drafts: Callable[[CardContext], Iterable[CardDraft]]
    needs: tuple[Capability, ...] = ()
    open_cards: int = 8
    is_live: bool = False
    """Whether its drafts change with coverage, findings or reviews."""
    asks_for_driver: bool = False
    ignores_findings: bool = False
    """Whether it also drafts for a function with a known bug, as it aims at code that never ran."""


def named(function: Function) -> str:
    return f"{function.name} ({harmless(function.file)}:{function.first_line})"
