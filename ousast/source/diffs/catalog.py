"""Lists a tree's definitions with their code, and finds the current version of an earlier definition.

Code is compared word by word and symbol by symbol, so that comments and layout make no difference.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ousast.source import access
from ousast.source.c.reader import CFacts
from ousast.source.facts import Kind, Place, bare_name
from ousast.source.index import Index
from ousast.source.tree import C_FAMILY

Tokens = tuple[str, ...]

_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`'''
_REST = r"\w+|[=!]==?|<<|>>|[<>]=|[-=]>|&&|\|\||\n[ \t]*|\S"
_WITH_SLASH_COMMENTS = re.compile(rf"//.*|/\*[\s\S]*?\*/|({_STRING}|{_REST})")
_WITH_HASH_COMMENTS = re.compile(rf"#.*|({_STRING}|{_REST})")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*")


def tokens_of(code: str, file: str) -> Tokens:
    """Split code into its lexical tokens, leaving out comments.

    Outside C and C++ a line break may end a statement, so it is a token too, together with the indentation after it.
    """
    if file.endswith(C_FAMILY):
        found = _WITH_SLASH_COMMENTS.findall(_DIRECTIVE.sub("\\g<0>\n;", code))
        return tuple(token for token in found if token.strip())
    pattern = _WITH_HASH_COMMENTS if file.endswith((".py", ".rb")) else _WITH_SLASH_COMMENTS
    found = [token for token in pattern.findall(code) if token]
    following = [*found[1:], "\n"]
    return tuple(token for token, then in zip(found, following, strict=False) if token.strip() or then.strip())


def is_literal(token: str) -> bool:
    return token[0].isdigit() or token[0] in "\"'`"


def renaming(old: Sequence[str], new: Sequence[str], may_rename: Callable[[str, str], bool]) -> dict[str, str] | None:
    """Map each old name to its new one, if `old` and `new` differ only in renamings that `may_rename` allows.

    Return None if they differ in any other way.
    """
    if len(old) != len(new):
        return None
    names: dict[str, str] = {}
    for before, after in zip(old, new, strict=True):
        if before != after and (names.setdefault(before, after) != after or not may_rename(before, after)):
            return None
    return names


class Snippet(NamedTuple):
    """A definition, such as a function or a macro, with a copy of its code from one version of the tree."""

    name: str
    kind: Kind
    file: str
    first_line: int
    code: str

    @property
    def word(self) -> str:
        """The unqualified name, by which other code mentions this definition."""
        return bare_name(self.name)

    @property
    def tokens(self) -> Tokens:
        return tokens_of(self.code, self.file)

    def holds(self, file: str, line: int) -> bool:
        return file == self.file and 0 <= line - self.first_line <= self.code.count("\n")


class Catalog:
    def __init__(self, index: Index | CFacts, root: Path) -> None:
        """List the definitions in `index`, which must be up to date. `root` is the indexed tree, or a copy of it."""
        files = index.files()
        self._lines = cache(partial(access.own_lines, root))
        self._tests = {file.path for file in files if file.test}
        self._by_file = {file.path: index.places_in(file.path) for file in files}
        self._by_word: dict[str, list[Place]] = defaultdict(list)
        for places in self._by_file.values():
            for place in places:
                self._by_word[bare_name(place.name)].append(place)

    def is_test(self, file: str) -> bool:
        return file in self._tests

    def words_in(self, file: str) -> list[str]:
        return [bare_name(place.name) for place in self._by_file.get(file, ())]

    def defines(self, word: str, file: str | None = None) -> bool:
        return any(file in (None, place.file) for place in self._by_word.get(word, ()))

    def function_at(self, file: str, line: int) -> Snippet | None:
        around = [one for one in self._functions_in(file) if one.first_line <= line <= one.last_line]
        piece = self._piece(min(around, key=lambda one: one.last_line - one.first_line)) if around else None
        # The code is empty if the file cannot be read.
        return piece if piece and piece.code and piece.holds(file, line) else None

    def mentioned(self, words: Iterable[str], most: int, *, but: Container[str] = ()) -> list[Snippet]:
        """Return up to `most` non-test definitions: those named in `words`, then those that they use, and so on."""
        waiting, seen = deque(words), set()
        found: list[Snippet] = []
        while waiting and len(found) < most:
            if (word := waiting.popleft()) not in seen and word not in but:
                seen.add(word)
                pieces = [self._piece(one) for one in self._by_word.get(word, ()) if not self.is_test(one.file)]
                found += pieces
                waiting += (token for piece in pieces for token in piece.tokens)
        return found[:most]

    def in_place(self, old: Snippet) -> Snippet | None:
        """Return the current definition with the name and file of `old`.

        Among overloads, return the most similar one.
        """
        namesakes = (one for one in self._by_word.get(old.word, ()) if (one.name, one.file) == (old.name, old.file))
        return max(map(self._piece, namesakes), key=partial(_likeness, old), default=None)

    def successor(self, old: Snippet, known: Container[str], rivals: Container[str] = ()) -> Snippet | None:
        """Return the current version of the definition `old`, even if it was renamed or moved, or None.

        `known` holds the names that the old tree defined. `rivals` holds the names of the old definition's neighbours.
        Those existed already, so none of them can be `old` under a new name.
        """
        if same := self.in_place(old):
            return same
        namesakes = [one for one in self._by_word.get(old.word, ()) if one.kind == old.kind]
        others = self._possible_successors(old) if old.kind == "function" else []
        tokens = old.tokens
        for place in [*namesakes, *(one for one in others if bare_name(one.name) not in rivals)]:
            if self.renamed(tokens, piece := self._piece(place), known, (old.word, piece.word)) is not None:
                return piece
        return self._piece(namesakes[0]) if len(namesakes) == 1 else None

    def renamed(self, old: Tokens, new: Snippet, known: Container[str], own: tuple[str, str]) -> dict[str, str] | None:
        """Return the renamings that turn the old code into the new, or None if anything else has changed.

        A renaming is allowed if it equals `own`, the definition's old and new name. It is also allowed if the tree no
        longer defines the old name, and did not define the new one before.
        """

        def may_rename(before: str, after: str) -> bool:
            is_replaced = before in known and not self.defines(before) and after not in known and self.defines(after)
            return is_replaced or (before, after) == own

        return renaming(old, new.tokens, may_rename)

    def _possible_successors(self, old: Snippet) -> list[Place]:
        """Return the functions that may be `old` under a new name.

        From other files only functions of the same length are taken, since comparing them all would read the whole
        tree.
        """
        length = old.code.count("\n")
        elsewhere = (one for file in self._by_file if file != old.file for one in self._functions_in(file))
        return [*self._functions_in(old.file), *(one for one in elsewhere if one.last_line - one.first_line == length)]

    def _functions_in(self, file: str) -> list[Place]:
        return [place for place in self._by_file.get(file, ()) if place.kind == "function"]

    def _piece(self, place: Place) -> Snippet:
        code = "\n".join(self._lines(place.file)[place.first_line - 1 : place.last_line])
        return Snippet(place.name, place.kind, place.file, place.first_line, code)


def _likeness(old: Snippet, new: Snippet) -> tuple[bool, bool, bool, int]:
    heads = {piece.code.partition("\n")[0] for piece in (old, new)}
    return new.kind == old.kind, new.tokens == old.tokens, len(heads) == 1, -abs(new.first_line - old.first_line)
