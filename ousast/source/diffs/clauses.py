"""Splits code into clauses, which are its statements and the parts of its conditions, and classifies them.

A "selector" is a clause that compares for equality, as with a version or a magic number: it decides which inputs reach
the code at all. A "bound" is a clause that compares by size, as a guard against an overflow does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from ousast.source.diffs.catalog import Snippet, Tokens, is_literal

_ENDS = {";", "{", "}", "&&", "||", "and", "or", "?"}
_ORDERING = {"<", ">", "<=", ">="}
_EQUALITY = re.compile(r"[=!]==?|case|\w*cmp|(?i:starts_?with|has_?prefix|equals)")
_TESTING = {"if", "elif", "unless", "while", "assert", "!", "not"}
_BEFORE_A_CONDITION = {*_TESTING, "return"}
_NOTHING = {"0", "NULL", "nullptr", "'\\0'", "None", "null", "undefined", "nil", '""', "''"}
_BLANK = "_"


def clauses_of(tokens: Tokens) -> list[Tokens]:
    """Split code into "clauses": statements, and the parts of conditions.

    A lone string is a docstring, and is dropped.
    """
    runs = groupby(tokens, key=lambda token: token in _ENDS or token.isspace())
    clauses = (tuple(run) for is_end, run in runs if not is_end)
    return [clause for clause in clauses if clause[1:] or clause[0][0] not in "\"'"]


def is_bound(clause: Tokens) -> bool:
    return not _ORDERING.isdisjoint(clause)


def is_selector(clause: Tokens) -> bool:
    return not is_bound(clause) and any(map(_EQUALITY.fullmatch, clause))


class ClauseSet:
    """The statements and conditions ("clauses") of some definitions, in one version of the tree.

    Each name in `spelling` is replaced by its value there, so that two versions compare equal despite a renaming.
    """

    def __init__(self, pieces: Iterable[Snippet], spelling: Mapping[str, str]) -> None:
        self._spelling = spelling
        self._tokens = {piece: self.respelled(_own_tokens(piece)) for piece in pieces}
        self._meanings: dict[str, Tokens] = defaultdict(tuple)
        self._constants: set[str] = set()
        for piece in sorted(self._tokens, key=self._tokens.__getitem__):
            word = spelling.get(piece.word, piece.word)
            if piece.kind != "function":
                self._meanings[word] += self._tokens[piece]
            if piece.kind not in ("function", "type"):
                self._constants.add(word)

    def respelled(self, tokens: Tokens) -> Tokens:
        return tuple(self._spelling.get(token, token) for token in tokens)

    def is_mentioned(self, word: str) -> bool:
        """Return whether the name `word` is used in any definition other than its own."""
        others = (piece for piece in self._tokens if self._spelling.get(piece.word, piece.word) != word)
        return any(word in self._tokens[piece] for piece in others)

    def clauses(self, piece: Snippet) -> list[Tokens]:
        return clauses_of(self._tokens[piece])

    def form(self, clause: Tokens) -> Tokens:
        """Return the clause with a blank for each constant that it tests for equality: `v == 3` gives `v == _`."""
        compared = self._compared(clause)
        return tuple(_BLANK if at in compared else token for at, token in enumerate(clause))

    def effect(self, piece: Snippet) -> list[Tokens]:
        """Return what a function does with its inputs, in a form that ignores which inputs it accepts.

        The result is the function's statements and conditions. Constants that are tested for equality are blanked, and
        the definitions of macros and types are added.
        """
        clauses = self.clauses(piece)
        return [self._spelled_out(self.form(one), clauses) for one in clauses]

    def checks(self) -> Iterator[Tokens]:
        """Yield every condition that the functions test, in the form that `effect` gives it."""
        for piece in self._functions():
            for clause, effect in zip(self.clauses(piece), self.effect(piece), strict=True):
                if is_bound(clause) or is_selector(clause) or not _TESTING.isdisjoint(clause):
                    yield effect

    def bound_count(self) -> int:
        return sum(is_bound(clause) for piece in self._functions() for clause in self.clauses(piece))

    def demands(self) -> Iterator[Tokens]:
        """Yield each test for equality with a particular constant, with the constant blanked.

        Null and zero do not count.
        """
        for piece in self._functions():
            for clause in self.clauses(piece):
                if any(_is_particular(clause, at) for at in self._compared(clause)):
                    yield self.form(clause)

    def selectors(self, piece: Snippet) -> dict[Tokens, set[Tokens]]:
        """Group a function's tests for equality by their `form`, in which constants are blanked.

        Each test is followed by the definitions of its constants, so that a changed value shows.
        """
        clauses = self.clauses(piece)
        constants = [one for one in clauses if one[-2:-1] == ("=",) and is_literal(one[-1]) and one[-1] != "0"]
        found = defaultdict(set)
        for clause in filter(is_selector, clauses):
            local = (token for one in constants if set(one[-3:-2]) & set(clause) for token in one)
            values = self._with_meanings([clause[at] for at in self._compared(clause)])
            found[self.form(clause)].add((*clause, *local, *values))
        return found

    def _compared(self, clause: Tokens) -> list[int]:
        """Return the positions of the constants that a clause tests for equality.

        Those passed to other calls are skipped.
        """
        found: list[int] = []
        calls: list[bool] = []
        for at, token in enumerate(clause if is_selector(clause) else ()):
            if token == "(":
                name = clause[at - 1] if at else ""
                calls.append(name.isidentifier() and name not in _BEFORE_A_CONDITION and not _EQUALITY.fullmatch(name))
            elif token == ")":
                calls = calls[:-1]
            elif (is_literal(token) or token in self._constants) and not any(calls):
                found.append(at)
        return found

    def _functions(self) -> list[Snippet]:
        return [piece for piece in self._tokens if piece.kind == "function"]

    def _spelled_out(self, clause: Tokens, function: list[Tokens]) -> Tokens:
        """Return the clause, followed by the definitions of the macros, constants and types that it uses.

        A comparison by size, such as `n < max`, is also followed by the statements that set its variables.
        """
        words = (
            [token for token in clause if token.isidentifier() and token not in _TESTING] if is_bound(clause) else []
        )
        origins = [
            other
            for word in words
            for rank, other in enumerate(one for one in function if word in one)
            if rank == 0 or word in other[: other.index("=") if "=" in other else 0]
        ]
        return self._with_meanings([*clause, *(token for other in origins for token in self.form(other))])

    def _with_meanings(self, tokens: list[str]) -> Tokens:
        """Return the tokens, followed by the code of each macro, constant or type that they use, directly or not."""
        seen = set()
        for token in tokens:
            if token in self._meanings and token not in seen:
                seen.add(token)
                tokens += self._meanings[token]
        return tuple(tokens)


def _is_particular(clause: Tokens, at: int) -> bool:
    """Return whether the constant at `at` is a value to match, rather than an index, a null or an error code."""
    return clause[at] not in _NOTHING and clause[at - 1] not in ("[", "-", "+")


def _own_tokens(piece: Snippet) -> Tokens:
    """Return a definition's tokens, without those of the other enumeration constants that share its line."""
    tokens = piece.tokens
    if piece.kind != "constant" or piece.word not in tokens:
        return tokens
    tokens = tokens[tokens.index(piece.word) :]
    return tokens[: next((at for at, token in enumerate(tokens) if token in (",", "}")), None)]
