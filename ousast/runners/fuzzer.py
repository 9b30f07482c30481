"""What a runner's fuzzer offers to the campaign, which shares the cores among all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.runners.harness import Harness
from ousast.runners.runner import Trial
from ousast.sandbox.local import Sandbox
from ousast.source.facts import Function


class FuzzOptions(NamedTuple):
    """Where a fuzzer runs its jobs, and what it should aim at. Both sandboxes may be on a cluster."""

    fuzzing: Sandbox
    """It is cancelled at the wall."""
    measuring: Sandbox
    """It outlasts the wall by a moment, so that the last finds are still measured."""
    changed: Collection[Function] = ()
    """With --since, the functions that should get most of the time."""


class Style(NamedTuple):
    """A style is one set of options with which a fuzzer can run a harness."""

    options: tuple[str, ...] = ()
    share: int = 1
    """Its share of the time, as long as no style gains more than the others."""
    floods: bool = False
    """Whether it finds so many inputs interesting that keeping them would slow every later turn."""


class Suspect(NamedTuple):
    """A suspect is an input at which a fuzzer saw a fault. It counts only once the runner has reproduced it."""

    data: bytes
    harness: Harness
    site: Hashable = None
    """Where the fault showed, if the fuzzer is likely to report the same place in every turn."""
    is_slow: bool = False


Investigate = Callable[[Suspect], Trial | None]
"""Reproduces a suspect and files its crash. It returns None if it chose to skip this one."""


class FuzzResult(NamedTuple):
    executions: int
    seconds: float
    edges: int = 0
    """All the edges that the harness has reached, as a set of bits that can be compared between harnesses."""
    has_grown: bool = False
    """Whether the turn reached new code, for a fuzzer that cannot give its edges."""
    enters_change: bool = False


class Fuzzer(ABC):
    """A fuzzer is made from a runner and FuzzOptions. It fuzzes one harness at a time, for one turn."""

    styles: Sequence[Style] = (Style(),)
    shortest_turn: float
    wrap_up_seconds: float = 0
    """The time that a turn needs after its end. It is 0 if a turn that is cut off still keeps its work."""
    ends_when_flat: bool = False
    """Whether it is not worth waiting for once it gains nothing. Such a fuzzer gets one turn at a time per harness."""

    def __init__(self) -> None:
        self.gaps: dict[str, str] = {}
        """For each package or function that could not be fuzzed, a sentence with the cause and the remedy."""

    @property
    @abstractmethod
    def harnesses(self) -> Sequence[Harness]:
        """The harnesses that can be fuzzed. There may be more after `prepare`, or when an agent adds a driver."""

    @abstractmethod
    def prepare(self, investigate: Investigate) -> None:
        """Build what fuzzing needs, and gather its seeds."""

    @abstractmethod
    def fuzz(self, harness: Harness, style: Style, seconds: float, investigate: Investigate) -> FuzzResult: ...

    def tidy_corpus(self, harness: Harness) -> None:  # noqa: B027 (Most fuzzers prune their corpus themselves.)
        """Shrink the harness's corpus if it has grown too large. The campaign calls this after each turn."""

    @abstractmethod
    def note_failure(self, what: str, error: CannotRun) -> None:
        """Record that a harness, or all the code, could not be fuzzed. Raise the error if that should end the audit."""

    def edges_reached(self, harness: Harness) -> int:
        return 0

    def leads_to_change(self, harness: Harness) -> bool:
        """Return whether this harness is likely to lead to a changed function."""
        return False
