"""Which examples a program may learn from, which it is chosen on, and which may test it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.learn.examples import Example, has_both_labels
from ousast.learn.lookalikes import Lookalikes
from ousast.learn.program import CompiledProgram
from ousast.learn.store import Store
from ousast.storage import digest


class Split(NamedTuple):
    teaching: list[Example]
    """Demonstrations and retrieved examples come from these."""
    held_apart: list[Example]


def split_for_compiling(examples: Sequence[Example], limit: int) -> Split:
    """Takes about half of the repositories, and leaves the others for evaluation."""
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
    """Those of which none of the programs has seen the repository, the code or a near copy. Each comes once."""
    seen_names = [name for program in programs for name in program.repositories]
    names = store.identities(*seen_names)
    shown = Lookalikes(store.excerpts([text for program in programs for text in program.shown_excerpts]))
    # A repository that holds a copy of a demonstration would meet its own code in the prefix.
    seen = {names[name] for name in seen_names} | {one.repository for one in examples if shown.of(one.excerpt.text)}
    alike = Lookalikes(store.excerpts([text for program in programs for text in program.excerpts]))
    unseen = {example.id: example for example in examples if example.repository not in seen}
    return (example for example in _in_turns(unseen.values()) if not alike.of(example.excerpt.text))


def _repository(example: Example) -> str:
    return example.repository


def _first_half(examples: Sequence[Example], group_of: Callable[[Example], str], fewest: int = 1) -> list[Example]:
    """Whole groups, in an order that more examples hardly change, and more than half if a label is still missing."""
    groups, taken = _grouped(examples, group_of), list[Example]()
    wanted = max(len(groups) // 2, min(fewest, len(groups) - 1))
    for count, group in enumerate(groups, 1):
        taken += group
        if count >= wanted and has_both_labels(taken):
            break
    return taken


def _in_turns(examples: Iterable[Example]) -> Iterator[Example]:
    """One from each repository at a time, so that a limit or a budget leaves a sample of them all."""
    return filter(None, chain.from_iterable(zip_longest(*_grouped(examples, _repository))))


def _grouped(examples: Iterable[Example], group_of: Callable[[Example], str]) -> list[list[Example]]:
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(group_of(example), []).append(example)
    return [groups[name] for name in sorted(groups, key=digest)]
