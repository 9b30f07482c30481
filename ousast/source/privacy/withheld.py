"""Masks words from secret or git-ignored files in a build's output, since a compiler quotes the lines it rejects."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ousast.source import access, ripgrep, tree
from ousast.source.privacy import secrets
from ousast.source.repository.ignoring import Ignored, origin_of

_WORD = r"[A-Za-z0-9_]{6,200}"
_ORDINARY = r"[a-z_]{,15}|[A-Z][a-z]{,14}|[a-z]*_[a-z_]*"
_WORDS_PER_SEARCH = 200


class WordsByPlace(NamedTuple):
    """Some words, grouped by where they occur: in text that a model may see (`served`), or may not (`withheld`)."""

    served: set[str]
    code: set[str]
    """The words that occur in source code that a model may see."""
    withheld: set[str]


def distinctive_words(text: str) -> set[str]:
    """Return the words that could be a secret or a part of one."""
    return {word for word in re.findall(_WORD, text) if not re.fullmatch(_ORDINARY, word)}


def locate_words(words: Iterable[str], root: Path) -> WordsByPlace:
    """Find whether each word occurs in text that a model may see, in text that it may not, or both.

    If `root` is a copy, the user's original tree is searched.
    """
    root, wanted, places = origin_of(root), sorted(words), WordsByPlace(set(), set(), set())
    ignored = Ignored(root)
    for start in range(0, len(wanted), _WORDS_PER_SEARCH):
        batch = wanted[start : start + _WORDS_PER_SEARCH]
        with closing(ripgrep.hits("|".join(map(re.escape, batch)), str(root), fixed=False)) as hits:
            for file, own in groupby(hits, lambda hit: hit.path):
                path, text = os.path.relpath(file, root), b"\n".join(hit.text for hit in own)
                found = {word for word in batch if os.fsencode(word) in text}
                try:
                    access.load_exact(root, path, ignored)
                    visible = secrets.masked(path, text)
                except access.Refused:
                    visible = b""
                served = {word for word in found if os.fsencode(word) in visible}
                places.served.update(served)
                places.code.update(served if tree.is_code(path) else ())
                places.withheld.update(found - served)
    return places


def for_a_model(output: str, root: Path, values: Iterable[str] = ()) -> str:
    """Return a job's output with `values` masked, and also any word that occurs only in the tree's hidden text.

    Text is hidden from models if it is a secret, or is in a file that git ignores.
    """
    output = secrets.redact(output, values)
    places = locate_words(distinctive_words(output), root)
    return secrets.redact(output, places.withheld - places.served)
