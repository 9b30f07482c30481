"""Divides the examples three ways: to show in a scoring prompt, to choose the best prompt on, and to evaluate it on."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.learn.examples import Example, has_both_labels
from ousast.learn.program import CompiledProgram
from ousast.learn.store import Store
from ousast.storage import digest

_NGRAM_TOKENS = 4
_SHARED = 0.7
"""Two pieces of code are near copies if they share at least this fraction of the shorter one's token n-grams."""


class Lookalikes:
    """Finds near copies among pieces of code, such as vendored copies, or a function before and after a fix."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._sizes: dict[str, int] = {}
        self._holders: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for text in set(texts):
            ngrams = _ngrams(text)
            self._sizes[text] = len(ngrams)
            for ngram in ngrams:
                self._holders[ngram].append(text)

    def of(self, text: str) -> set[str]:
        """Return the known texts that are near copies of this text."""
        ngrams = _ngrams(text)
        shared = Counter(chain.from_iterable(self._holders.get(ngram, ()) for ngram in ngrams))
        return {other for other, count in shared.items() if count >= _SHARED * min(len(ngrams), self._sizes[other])}


def _ngrams(text: str) -> set[tuple[str, ...]]:
    tokens = re.findall(r"\w+|\S", text)
    return {tuple(tokens[start : start + _NGRAM_TOKENS]) for start in range(max(1, len(tokens) - _NGRAM_TOKENS + 1))}


class Split(NamedTuple):
    teaching: list[Example]
    """The examples that prompts may show to the model together with their labels."""
    held_apart: list[Example]
    """The examples on which the prompts are tested, to choose the best. The model never sees their labels."""


def split_for_compiling(examples: Sequence[Example], limit: int) -> Split:
    """Take about half of the repositories, and split their examples into those to show and those to test prompts on.

    The other repositories are left for evaluation.
    """
    seen = _first_half(examples, _repository, fewest=2)
    teaching = _first_half(seen, _repository)
    if len(teaching) == len(seen):
        teaching = _first_half(seen, lambda example: example.origin)
    taught, alike = set(teaching), Lookalikes(example.excerpt.text for example in teaching)
    apart = (example for example in _in_turns(seen) if example not in taught and not alike.of(example.excerpt.text))
    split = Split(teaching, list(islice(apart, limit)))
    if not (split.held_apart and has_both_labels(teaching)):
        raise UsageError(
            f"There are too few examples to compile from ({len(examples)}). It takes flawed and safe ones to learn"
            " from, and others, unlike those, to choose on. See `ousast learn examples` and `ousast learn add`."
        )
    return split


def held_out(store: Store, examples: Sequence[Example], programs: Sequence[CompiledProgram]) -> Iterator[Example]:
    """Yield the examples on which these prompts can be fairly evaluated, each once.

    An example is left out if its repository, its code or a near copy was used in choosing any of the prompts.
    """
    seen_names = [name for program in programs for name in program.repositories]
    names = store.identities(*seen_names)
    shown = Lookalikes(store.excerpts([text for program in programs for text in program.shown_excerpts]))
    # A repository that holds a copy of a demonstration would meet its own code in the prefix.
    seen = {names[name] for name in seen_names} | {
        example.repository for example in examples if shown.of(example.excerpt.text)
    }
    alike = Lookalikes(store.excerpts([text for program in programs for text in program.excerpts]))
    unseen = {example.id: example for example in examples if example.repository not in seen}
    return (example for example in _in_turns(unseen.values()) if not alike.of(example.excerpt.text))


def _repository(example: Example) -> str:
    return example.repository


def _first_half(examples: Sequence[Example], group_of: Callable[[Example], str], fewest: int = 1) -> list[Example]:
    """Group the examples by `group_of`, and return those in the first half of the groups.

    More groups are taken until there are both flawed and safe examples. The groups are ordered by a hash of their
    names, so that new examples hardly change the choice.
    """
    groups, taken = _grouped(examples, group_of), list[Example]()
    wanted = max(len(groups) // 2, min(fewest, len(groups) - 1))
    for count, group in enumerate(groups, 1):
        taken += group
        if count >= wanted and has_both_labels(taken):
            break
    return taken


def _in_turns(examples: Iterable[Example]) -> Iterator[Example]:
    """Yield one example from each repository in turn, so that stopping early still samples all the repositories."""
    return filter(None, chain.from_iterable(zip_longest(*_grouped(examples, _repository))))


def _grouped(examples: Iterable[Example], group_of: Callable[[Example], str]) -> list[list[Example]]:
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(group_of(example), []).append(example)
    return [groups[name] for name in sorted(groups, key=digest)]
