"""What a source of cards is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import Codebase
from ousast.cards.driver_admission import DriverAdmission
from ousast.cards.frontier import Frontier
from ousast.findings.crashes import FiledCrash
from ousast.source.caps import harmless
from ousast.source.facts import Call, Function


class CardContext(NamedTuple):
    admission: DriverAdmission
    codebase: Codebase
    frontier: Frontier
    findings: list[FiledCrash]

    @property
    def broken(self) -> set[Function | None]:
        """An agent that reviews one of these would most likely be paid to find its known bug again."""
        return {self.codebase.function_at(one.file, one.line) for one in self.findings if one.file and one.line}


class CardDraft(NamedTuple):
    """A card before it is written, which only the best ever are."""

    function: Function
    score: float
    ask: str
    show: Callable[[Brief], None]
    """Adds the evidence and the code, what is most needed first."""
    scope: Scope = Scope.SITE
    about: str = ""
    """Tells apart the cards that one strategy may have for one function."""
    kind: str | None = None
    """If it is not named after its strategy."""
    gate: Call | None = None
    """Where inputs are known to stop on their way to the function."""
    line: int | None = None
    """The line of interest, which the input on the card comes as near to as any."""
    must_run_line: bool = False
    is_worth_a_driver: bool = False
    """The evidence is so strong that a public function gets its card even if no harness leads there."""


def named(function: Function) -> str:
    return f"{function.name} ({harmless(function.file)}:{function.first_line})"
