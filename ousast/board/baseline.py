"""Which findings stood when the Run before the latest one ended, so that new ones can be told from known ones."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ousast.storage import write_atomically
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
            return cls(**json.loads(_file(target).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def begin(self, run: str, standing: Iterable[str]) -> "Baseline":
        """A resumed Run keeps the baseline that it started with."""
        if run == self.run:
            return self._replace(after=None)
        return Baseline(run, tuple(standing if self.after is None else self.after))

    def save(self, target: Target) -> None:
        write_atomically(_file(target), json.dumps(self._asdict()))


def _file(target: Target) -> Path:
    return target.folder / "baseline.json"
