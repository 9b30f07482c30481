"""All the candidates of a tree."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ousast.source import access
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.candidate import Candidate, Family, best_first
from ousast.source.leads.injection import injections
from ousast.source.leads.keeping import kept
from ousast.source.leads.unguarded import unguarded
from ousast.workspace import Target

_EACH_REPEAT, _MOST_REPEATS = 0.9, 6


def candidates(target: Target, index: Index) -> list[Candidate]:
    """One for each function and family, as of the index's last refresh. Files that are not served have none."""
    rows = kept(target, index, "candidates", lambda: _search(target, index))
    return [Candidate(Function(*function), line, Family(family), *rest) for function, line, family, *rest in rows]


def _search(target: Target, index: Index) -> list[Candidate]:
    found = best_first([*injections(index.program), *unguarded(index.program)])
    served = {file for file in {one.function.file for one in found} if access.own_lines(target.source, file)}
    return best_first(_spread(one for one in found if one.function.file in served))


def _spread(found: Iterable[Candidate]) -> Iterator[Candidate]:
    """Many of one family in one file are a habit, and tend to share a verdict. They should not crowd out the rest."""
    seen: Counter[tuple[str, str]] = Counter()
    for one in found:
        kind = one.function.file, one.family
        yield one._replace(score=round(one.score * _EACH_REPEAT ** min(seen[kind], _MOST_REPEATS), 1))
        seen[kind] += 1
