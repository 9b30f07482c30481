"""Which findings stood when the Run before the latest one ended, so that new ones can be told from known ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.workspace import Target


class Baseline(NamedTuple):
    run: str | None = None
    """The target's latest Run."""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None
    """None until that Run has ended."""

    @classmethod
    def load(cls, target: Target) -> "Baseline":
        try:
            return cls(**formats.load(_file(target), formats.BASELINE))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def begin(self, run: str, standing: Iterable[str]) -> "Baseline":
        """A resumed Run keeps the baseline that it started with."""
        if run == self.run:
            return self._replace(after=None)
        return Baseline(run, tuple(standing if self.after is None else self.after))

    def save(self, target: Target) -> None:
        formats.save(_file(target), formats.BASELINE, self._asdict())


def _file(target: Target) -> Path:
    return target.folder / "baseline.json"
