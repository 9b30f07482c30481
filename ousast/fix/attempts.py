"""What became of each branch. It is kept, so that the next attempt does not repeat a failed one."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.errors import CannotRun
from ousast.fix.checks import Check
from ousast.source.caps import harmless
from ousast.storage import locked, write_atomically
from ousast.workspace import Target


class AttemptResult(StrEnum):
    CHOSEN = "chosen"
    SURVIVED = "survived"
    """It passed every check, and the judge preferred another."""
    REFUTED = "refuted"
    ABORTED = "aborted"
    """It was cut short, which says nothing about its patch."""


class Attempt(NamedTuple):
    run: str
    branch: int
    fate: AttemptResult
    why: str
    diff: str
    checks: list[dict[str, str]]


class Attempts(NamedTuple):
    target: Target
    finding: str

    def before(self, run: str) -> list[Attempt]:
        """Those of other Runs. A resumed Run makes its own again, from the cached replies."""
        path = self._path("attempts.json")
        try:
            rows = formats.load(path, formats.FIX_ATTEMPTS)["attempts"] if path.exists() else []
            return [Attempt(**row) for row in rows if row["run"] != run]
        except (ValueError, TypeError, KeyError) as error:
            raise CannotRun(f"{path} is damaged. Move it away, and earlier attempts are forgotten.") from error

    def save(self, run: str, attempts: Sequence[Attempt]) -> None:
        with locked(self._path("lock")):
            rows = [attempt._asdict() for attempt in (*self.before(run), *attempts)]
            formats.save(self._path("attempts.json"), formats.FIX_ATTEMPTS, {"attempts": rows}, indent=1)

    def save_patch(self, text: bytes, checks: Sequence[Check], suffix: str = "patch") -> Path:
        """`git apply` passes over the lines in front of a diff."""
        lines = [f"A fix for {self.finding}. Apply it in the tree's root with `git apply`.", *map(str, checks)]
        heading = "".join(f"# {harmless(line.splitlines()[0])}\n" for line in lines)
        write_atomically(self._path(suffix), heading.encode() + text)
        return self._path(suffix)

    def _path(self, suffix: str) -> Path:
        return self.target.folder / "fixes" / f"{self.finding}.{suffix}"
