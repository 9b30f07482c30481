"""Defines a "program", the fixed start of the prompt that scores leads, and writes the rest of that prompt.

The fixed start comes first so that a provider can cache it. Similar solved examples follow, and the code to judge (the
candidate) comes last.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.learn.examples import Example, Excerpt
from ousast.storage import digest

FORMAT = 1

_NEAREST_OF_EACH_LABEL = 2

Closeness = Callable[[str, Sequence[str]], list[float]]
"""A function that returns how similar a text is to each of some other texts."""


class ProgramScore(NamedTuple):
    """How many test examples the model judged correctly with one instruction and one set of solved examples."""

    instruction: str
    demonstrations: list[str]
    right: int
    no_vote: int
    asked: int


class CompiledProgram(NamedTuple):
    """A program is the fixed start (`prefix`) of every prompt that scores a lead, with how it was chosen."""

    model: str
    prefix: str
    chosen: ProgramScore
    trials: list[ProgramScore]
    """The scores of all the prompts that were tried when this one was chosen."""
    repeat_hit_share: float | None
    """The share of prompt tokens that the provider had cached when a question was repeated, or None if unknown."""
    contrasts: int
    similarity: str
    repositories: list[str]
    """The repositories whose examples were used to choose this prompt."""
    examples: list[str]
    excerpts: list[str]
    shown_excerpts: list[str]
    """The hash of each labelled piece of code that the start of the prompt shows as an example."""
    responses: list[str]

    @property
    def id(self) -> str:
        return digest(self.as_text())

    @property
    def k(self) -> int:
        """How many times the model is asked about each lead. It is more if the provider's cache makes repeats cheap."""
        share = self.repeat_hit_share or 0.0
        return 5 if share >= 0.8 else 3 if share >= 0.5 else 1

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})

    @classmethod
    def from_text(cls, text: str) -> "CompiledProgram":
        fields = json.loads(text)
        if fields.pop("format") > FORMAT:
            raise CannotRun("The program was compiled by a newer ousast. Upgrade, or run `ousast learn compile`.")
        scores = [*map(ProgramScore._make, fields["trials"])]
        return cls(**fields | {"chosen": ProgramScore(*fields["chosen"]), "trials": scores})

    def as_json(self) -> dict[str, object]:
        scores = [score._asdict() for score in self.trials]
        return {"id": self.id, "k": self.k, **self._asdict(), "chosen": self.chosen._asdict(), "trials": scores}


class Question(NamedTuple):
    """A question is the code that the model must judge. It has no label, so the answer cannot slip into the prompt."""

    repository: str
    family: str
    excerpt: Excerpt


def instructions() -> dict[str, str]:
    """Return the instructions, by name, from which `ousast learn compile` chooses the best for the scoring prompt."""
    folder = files("ousast") / "prompts/learn"
    task = (folder / "task.md").read_text()
    methods = sorted((folder / "methods").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".md"): f"{task}\n{file.read_text()}".strip() for file in methods}


def write_prefix(instruction: str, demonstrations: Iterable[Example]) -> str:
    return "\n\n".join([instruction, *(_shown("Demonstration", example) for example in demonstrations)])


def write_question(
    prefix: str, candidate: Question, pool: Sequence[Example], closeness: Closeness, contrasts: int
) -> str:
    """Return the part of a scoring prompt that follows its fixed start, `prefix`.

    It shows the most similar flawed and safe examples of the same kind of weakness, then `contrasts` similar examples
    of other kinds, and last the code to judge.
    """
    unique = list({example.id: example for example in pool}.values())
    scores = closeness(candidate.excerpt.text, [example.excerpt.text for example in unique])
    ranked = [unique[at] for at in sorted(range(len(unique)), key=lambda at: -scores[at])]

    def nearest(examples: Iterable[Example], count: int) -> list[Example]:
        return list(islice((example for example in examples if _shown("Demonstration", example) not in prefix), count))

    def shown(title: str, example: Example) -> str:
        if example.repository == candidate.repository:
            title += " from the same repository"
        return _shown(title, example)

    same_family = [example for example in ranked if example.family == candidate.family]
    flawed = nearest((example for example in same_family if example.flawed), _NEAREST_OF_EACH_LABEL)
    safe = nearest((example for example in same_family if not example.flawed), _NEAREST_OF_EACH_LABEL)
    others = nearest((example for example in ranked if example.family != candidate.family), contrasts)
    return "\n\n".join(
        [
            *(shown("Example", example) for example in sorted(flawed + safe, key=same_family.index)),
            *(shown("Contrast", example) for example in others),
            f"## Candidate: {candidate.family}\n{candidate.excerpt.shown()}",
        ]
    )


def _shown(title: str, example: Example) -> str:
    return f"## {title}: {example.family}\n{example.excerpt.shown()}\nKnown to be {example.label}."
