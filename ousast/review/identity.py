"""Which of today's leads is which of yesterday's. Votes and the user's decisions follow a lead's id."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count

from ousast.findings.leads import Lead
from ousast.source.facts import bare_name
from ousast.storage import digest

Key = Callable[[Lead], tuple[object, ...]]


def identified(
    today: Sequence[Lead],
    earlier: Sequence[Lead],
    has_moved: Callable[[Lead], bool],
    was_edited: Callable[[Lead], bool],
) -> list[Lead]:
    """Code counts before order, as overloads share a name and one may come or go ahead of another."""
    steps: list[tuple[Key, Callable[[Lead], bool]]] = [
        (lambda lead: (lead.file, lead.code, lead.line), bool),
        (lambda lead: (lead.file, lead.code), bool),
        (lambda lead: (lead.code,), has_moved),
        (lambda lead: (lead.file,), was_edited),
    ]
    ids: dict[int, str] = {}
    for key, qualifies in steps:
        taken, free = set(ids.values()), defaultdict(list)
        for lead in sorted(earlier, key=lambda lead: lead.line):
            if lead.id not in taken and qualifies(lead):
                free[lead.function, lead.kind, key(lead)].append(lead.id)
        for number, lead in enumerate(today):
            if number not in ids and (fitting := free[lead.function, lead.kind, key(lead)]):
                ids[number] = fitting.pop(0)
    taken = {lead.id for lead in earlier}
    for number, lead in enumerate(today):
        if number not in ids:
            names = (digest(lead.file, lead.function, lead.kind, str(rank))[:12] for rank in count(1))
            ids[number] = next(name for name in names if name not in taken)
            taken.add(ids[number])
    return [lead._replace(id=ids[number]) for number, lead in enumerate(today)]


def is_renamed(lead: Lead, name: str, code: str) -> bool:
    """Whether the function with this name and code is the lead's, changed in nothing but its name."""
    return any(digest(version).startswith(lead.code) for version in _named(code, name, lead.function))


def _named(code: str, name: str, former: str) -> Iterator[str]:
    """The code under its former name. The same word may also mean something else in it, as a route or a method."""
    word, former_word = re.compile(rf"(?<!\w){re.escape(bare_name(name))}(?!\w)"), bare_name(former)
    yield word.sub(lambda _: former_word, code)
    for match in word.finditer(code):
        yield code[: match.start()] + former_word + code[match.end() :]
