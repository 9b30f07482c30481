"""What every runner offers, and the values that pass between a runner and the rest of ousast."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ousast.errors import UsageError
from ousast.runners.crash import Crash
from ousast.runners.harness import Harness, Origin
from ousast.runners.rate import Rate
from ousast.sandbox.local import Sandbox
from ousast.settings.table import suggestion
from ousast.settings.target import TargetSettings
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.runners.measured import Measured
    from ousast.runners.secret_values import SecretValues

PATIENCE_SECONDS = 60
"""A reproducer waits this much longer than a probe, since it may run on a slower machine."""


class Trial(NamedTuple):
    """A trial is one run of one input on one harness."""

    data: bytes
    harness: Harness
    crash: Crash | None = None
    error: str | None = None
    """Why the run gave no answer, as when the testcase does not compile."""
    hits: bytes = b""
    """A counter for each edge of the program, if the runner counts edges."""
    log: str = ""
    """What the sanitizers wrote, before it was symbolized."""
    reached: bool | None = None
    """Whether the watched function ran, if the runner watched one."""
    detail: str | None = None
    """The message of the failure, or the value that reached a sink."""
    rate: Rate | None = None
    """How often the input crashes in this way, if it does not do so every time."""
    assertions_off: bool = False

    @property
    def is_clean(self) -> bool:
        return not (self.crash or self.error or self.log)


class Trace(NamedTuple):
    """A trace is the part of a remembered trial that tells where the input went."""

    harness: str
    hits: bytes
    frames: Sequence[str]
    watched: str | None
    has_run_watched: bool | None


class Reach(NamedTuple):
    """How near an input came to a wanted function."""

    reached: bool | None
    """It is None if the runner cannot tell."""
    closest: str | None
    """The wanted function, or else the nearest of its callers that ran."""
    new_edges: int | None = None
    is_likely: bool = False
    """Whether the input looks as if it calls the function, where the runner cannot tell."""


ReachMeter = Callable[[bytes, Sequence[Trace]], Reach]


class Reproducer(NamedTuple):
    """What a runner adds to a finding's bundle, so that the crash can be shown without ousast."""

    script: Sequence[str]
    """The lines of a shell script that builds `tree` and runs `input`. It exits with 1 while the bug is there.

    It can call `show FILE` to print a log safely.
    """
    files: Mapping[str, str | bytes]
    secrets: "SecretValues"
    toolchain: Sequence[str] = ()
    """The folders beyond the system's that the script has to see."""


class Runner(Protocol):
    """A runner runs inputs on one build of the target. It files nothing, and remembers no verdict."""

    name: str
    key: str
    """It changes whenever the same input may get another answer."""
    target: Target
    tree: Path
    """The copy of the source that was built."""
    settings: TargetSettings
    sandbox: Sandbox
    notes: list[str]
    """What was left out of the build, and why."""
    sanitizers: tuple[str, ...] = ()
    takes_drivers: bool = False

    @property
    @abstractmethod
    def harnesses(self) -> Sequence[Harness]: ...

    @abstractmethod
    def covers(self, file: str) -> bool:
        """Return whether this source file is in the runner's language."""

    @abstractmethod
    def run(
        self, inputs: Sequence[bytes], harnesses: Sequence[Harness], *, watch: str | None = None, is_ours: bool = False
    ) -> list[list[Trial]]:
        """Return the trials of each input, in the order of the harnesses.

        `watch` is what `watchable` returned. Inputs that ousast wrote itself need no check for forged crashes.
        """

    @abstractmethod
    def rerun(self, trial: Trial, inputs: Sequence[bytes]) -> list[Trial]:
        """Run these inputs exactly as the trial's input was run."""

    @abstractmethod
    def reach_meter(self, want: str, harnesses: Sequence[Harness]) -> ReachMeter:
        """Return a function that says how near an input came to `want`, which is a function or FILE:LINE."""

    @abstractmethod
    def learn_from(self, results: Sequence[Sequence[Trial]], *, in_audit: bool) -> None:
        """Keep what probed inputs are worth beyond their verdicts: seeds for the fuzzer, or the lines that ran."""

    @abstractmethod
    def reproducer(self, trial: Trial) -> Reproducer: ...

    @property
    def trusted(self) -> Sequence[Harness]:
        """The harnesses whose crashes need no second opinion. A model's driver may misuse the API."""
        built = [harness for harness in self.harnesses if harness.origin is not Origin.MODEL]
        return [harness for harness in built if not harness.caveat] or built

    def choose(self, name: str | None) -> Sequence[Harness]:
        """Return the harnesses with this name or entry, or the trusted ones if no name is given."""
        if not name and not self.trusted:
            raise UsageError("The tree has no harness of its own. Name a driver that was added to it.")
        if not name:
            return self.trusted
        for field in ("name", "entry"):
            if named := [harness for harness in self.harnesses if getattr(harness, field) == name]:
                return named
        names = [harness.name for harness in self.harnesses]
        raise UsageError(f"There is no harness `{name}`. {suggestion(name, names)}")

    def crash_alike(self, trial: Trial, inputs: Sequence[bytes], seconds: float) -> list[bool]:
        """Return whether each input crashes as the trial did. A runner may trade exactness for speed here."""
        return [is_same_crash(trial, other) for other in self.rerun(trial, inputs)]

    def watchable(self, want: str | None) -> str | None:
        """Return the function that a run must be told to watch, in order to say later whether it reached `want`."""
        return None

    def without_assertions(self, trial: Trial) -> Trial:
        """Return the trial of the memory bug that a failed assertion hides, or else this trial."""
        return trial

    def edges_covered(self) -> int:
        return 0

    def lines_run(self) -> "Measured":
        """Return the lines that have run, if the runner logs them as it goes."""
        return {}


def is_same_crash(trial: Trial, other: Trial) -> bool:
    return bool(trial.crash and other.crash and other.crash.signature == trial.crash.signature)
