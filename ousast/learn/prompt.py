"""A prompt, in the order that a provider's cache likes: the compiled prefix, retrieved examples, the candidate."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from ousast.learn.examples import Example
from ousast.learn.excerpts import Excerpt
from ousast.learn.similarity import Similarity

_NEAREST_OF_EACH_LABEL = 2


class Question(NamedTuple):
    """Has no label, so that none can slip into its prompt."""

    repository: str
    family: str
    excerpt: Excerpt


def instructions() -> dict[str, str]:
    folder = files("ousast") / "prompts/learn"
    task = (folder / "task.md").read_text()
    methods = sorted((folder / "methods").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".md"): f"{task}\n{file.read_text()}".strip() for file in methods}


def prefix(instruction: str, demonstrations: Iterable[Example]) -> str:
    return "\n\n".join([instruction, *(_shown("Demonstration", example) for example in demonstrations)])


def question(prefix: str, candidate: Question, pool: Sequence[Example], similarity: Similarity, contrasts: int) -> str:
    """The nearest examples of the candidate's family, of both labels, and then the nearest of other families."""
    unique = list({example.id: example for example in pool}.values())
    closeness = similarity.closeness(candidate.excerpt.text, [example.excerpt.text for example in unique])
    ranked = [unique[at] for at in sorted(range(len(unique)), key=lambda at: -closeness[at])]

    def nearest(examples: Iterable[Example], count: int) -> list[Example]:
        return list(islice((example for example in examples if _shown("Demonstration", example) not in prefix), count))

    def shown(title: str, example: Example) -> str:
        return _shown(title + " from the same repository" * (example.repository == candidate.repository), example)

    kin = [example for example in ranked if example.family == candidate.family]
    flawed = nearest((example for example in kin if example.flawed), _NEAREST_OF_EACH_LABEL)
    safe = nearest((example for example in kin if not example.flawed), _NEAREST_OF_EACH_LABEL)
    others = nearest((example for example in ranked if example.family != candidate.family), contrasts)
    return "\n\n".join(
        [
            *(shown("Example", example) for example in sorted(flawed + safe, key=kin.index)),
            *(shown("Contrast", example) for example in others),
            f"## Candidate: {candidate.family}\n{candidate.excerpt.shown()}",
        ]
    )


def _shown(title: str, example: Example) -> str:
    return f"## {title}: {example.family}\n{example.excerpt.shown()}\nKnown to be {example.label}."
