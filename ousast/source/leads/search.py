"""All the candidates of a tree, and the languages in which it is written."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ousast.source import access, tree
from ousast.source.caps import clip
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.candidate import Candidate, Family, best_first
from ousast.source.leads.injection import injections
from ousast.source.leads.keeping import kept
from ousast.source.leads.unguarded import unguarded
from ousast.source.polyglot.files import is_foreign, is_product, language_of
from ousast.source.polyglot.rules import rules_of
from ousast.workspace import Target

_EACH_REPEAT, _MOST_REPEATS = 0.9, 6
_PATH_WIDTH = 50
_BESIDE, _FOREIGN = "is taken for a test or a script", "is installed or built"


def candidates(target: Target, index: Index) -> list[Candidate]:
    """One for each function and family, as of the index's last refresh. Files that are not served have none."""
    rows = kept(target, index, "candidates", lambda: _search(target, index))
    return [Candidate(Function(*function), line, Family(family), *rest) for function, line, family, *rest in rows]


def _search(target: Target, index: Index) -> list[Candidate]:
    found = best_first([*injections(index.program), *unguarded(index.program)])
    served = {file for file in {one.function.file for one in found} if access.lines(target.source, file)}
    return best_first(_spread(one for one in found if one.function.file in served))


def languages(target: Target, index: Index) -> dict[str, int]:
    """Lines of product code, the most first. C and C++ are both `c`."""
    lines: Counter[str] = Counter()
    for file in index.files():
        if file.test or file.vendored or file.refusal:
            continue
        if file.language == "c":
            lines["c"] += len(access.load_for_parsing(target.source, file.path).splitlines())
        else:
            lines[rules_of(file.language).name] += file.lines
    return dict((+lines).most_common())


def unexamined(target: Target, index: Index) -> list[str]:
    """Notes on the code that can give no candidate. The kinds that every tree has come last."""
    paths: defaultdict[str, list[str]] = defaultdict(list)
    for file in index.files():
        if file.language == "c":
            continue
        if file.test:
            paths[_BESIDE].append(file.path)
        elif file.refusal or file.cut_short:
            paths[file.refusal or "was parsed only in part, if at all"].append(file.path)
        elif not access.lines(target.source, file.path):
            paths["holds a private key"].append(file.path)

    def skips(folder: os.DirEntry[str]) -> bool:
        if (is_skipped := is_foreign(folder)) and folder.name != "__pycache__":
            paths[_FOREIGN].append(f"{os.path.relpath(folder, target.source)}/")
        return is_skipped

    for path, entry in tree.walk(target.source, skips=skips):
        if entry.is_symlink() and language_of(path) and is_product(path):
            paths["is a symbolic link"].append(path)
    return [_note(reason, paths[reason]) for reason in sorted(paths, key=lambda why: why in (_BESIDE, _FOREIGN))]


def _note(reason: str, paths: list[str]) -> str:
    more = f", as with {len(paths) - 1} more that `ousast facts` lists" if paths[1:] else ""
    return f"Not examined: {clip(paths[0], _PATH_WIDTH)} {reason}{more}."


def _spread(found: Iterable[Candidate]) -> Iterator[Candidate]:
    """Many of one family in one file are a habit, and tend to share a verdict. They should not crowd out the rest."""
    seen: Counter[tuple[str, str]] = Counter()
    for one in found:
        kind = one.function.file, one.family
        yield one._replace(score=round(one.score * _EACH_REPEAT ** min(seen[kind], _MOST_REPEATS), 1))
        seen[kind] += 1
