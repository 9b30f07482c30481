"""What compiling leaves behind: the fixed start of every prompt, and a record of how it was chosen."""

import json
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.storage import digest

FORMAT = 1


class ProgramScore(NamedTuple):
    """How one instruction with one set of demonstrations did on the held-apart examples."""

    instruction: str
    demonstrations: list[str]
    right: int
    no_vote: int
    asked: int


class CompiledProgram(NamedTuple):
    model: str
    prefix: str
    chosen: ProgramScore
    trials: list[ProgramScore]
    repeat_hit_share: float | None
    """Of the prompt tokens of samples 2 to 5, those that the provider read from its cache. None if it did not say."""
    contrasts: int
    similarity: str
    repositories: list[str]
    """Those that compiling saw."""
    examples: list[str]
    excerpts: list[str]
    shown_excerpts: list[str]
    """Those in the prefix."""
    responses: list[str]

    @property
    def id(self) -> str:
        return digest(self.as_text())

    @property
    def k(self) -> int:
        """Further samples are worth their price as far as the provider's cache pays for their prompts."""
        share = self.repeat_hit_share or 0.0
        return 5 if share >= 0.8 else 3 if share >= 0.5 else 1

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})

    @classmethod
    def from_text(cls, text: str) -> "CompiledProgram":
        fields = json.loads(text)
        if fields.pop("format") > FORMAT:
            raise CannotRun("The program was compiled by a newer ousast. Upgrade, or run `ousast learn compile`.")
        trials = [*map(ProgramScore._make, fields["trials"])]
        return cls(**fields | {"chosen": ProgramScore(*fields["chosen"]), "trials": trials})

    def as_json(self) -> dict[str, object]:
        trials = [trial._asdict() for trial in self.trials]
        return {"id": self.id, "k": self.k, **self._asdict(), "chosen": self.chosen._asdict(), "trials": trials}
