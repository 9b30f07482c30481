"""Defines what every language's fuzzer must offer to `fuzz/campaign.py`, which shares the cores among fuzzers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.runners.harness import Harness
from ousast.runners.runner import Trial
from ousast.sandbox.local import Sandbox
from ousast.source.facts import Function


class FuzzOptions(NamedTuple):
    """The sandboxes in which a fuzzer runs its jobs, and the functions to aim at.

    Both sandboxes may be on a cluster.
    """

    fuzzing: Sandbox
    """The sandbox for fuzzing jobs. It is cancelled when the audit reaches its time limit."""
    measuring: Sandbox
    """The sandbox for jobs that measure coverage.

    It is cancelled a moment after the audit's time limit, so that the fuzzer's last inputs are still measured.
    """
    changed: Collection[Function] = ()
    """The functions that changed since the revision given with --since. They should get most of the fuzzing time."""


class Style(NamedTuple):
    """A style is one set of options with which a fuzzer can run a harness."""

    options: tuple[str, ...] = ()
    share: int = 1
    """This style's weight when fuzzing time is split among styles, until one style finds more than the others."""
    floods: bool = False
    """Whether this style makes the fuzzer save so many inputs that keeping them would slow all later fuzzing."""


class Suspect(NamedTuple):
    """A suspect is an input at which a fuzzer saw a fault. It counts only once the runner has reproduced it."""

    data: bytes
    harness: Harness
    site: Hashable = None
    """A key for the place of the fault. It is set if the fuzzer is likely to report that place again and again."""
    is_slow: bool = False


Investigate = Callable[[Suspect], Trial | None]
"""A callback that runs a fuzzer's suspect input again and files its crash. It returns None if it skips the input."""


class FuzzResult(NamedTuple):
    executions: int
    seconds: float
    edges: int = 0
    """All the control-flow edges that the harness has reached, as bits. A bit means the same edge in every harness."""
    has_grown: bool = False
    """Whether this turn of fuzzing reached new code. It is set by fuzzers that cannot fill in `edges`."""
    enters_change: bool = False


class Fuzzer(ABC):
    """A fuzzer is made from a runner and FuzzOptions. Each call of `fuzz` is a turn: a short spell on one harness."""

    styles: Sequence[Style] = (Style(),)
    shortest_turn: float
    wrap_up_seconds: float = 0
    """The seconds needed to save the results after a turn of fuzzing. It is 0 if a cut-off turn keeps its results."""
    ends_when_flat: bool = False
    """Whether the audit may stop waiting for this fuzzer once it finds nothing new.

    Such a fuzzer never runs twice at the same time on one harness.
    """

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
        """Shrink the harness's saved inputs if there are too many. This is called after each turn of fuzzing."""

    @abstractmethod
    def note_failure(self, what: str, error: CannotRun) -> None:
        """Record that `what`, a harness or all the code, could not be fuzzed. Raise `error` if the audit should end."""

    def edges_reached(self, harness: Harness) -> int:
        return 0

    def leads_to_change(self, harness: Harness) -> bool:
        """Return whether this harness is likely to reach a function that changed since the --since revision."""
        return False
