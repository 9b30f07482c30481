"""Keeps the content of withheld files out of what a build prints. A compiler quotes whatever it stumbles on."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ousast.source import access, ripgrep, secrets, tree
from ousast.source.ignoring import Ignored, origin_of

_WORD = r"[A-Za-z0-9_]{6,200}"
_ORDINARY = r"[a-z_]{,15}|[A-Z][a-z]{,14}|[a-z]*_[a-z_]*"
_WORDS_PER_SEARCH = 200


class Homes(NamedTuple):
    """Where some words occur in a tree."""

    served: set[str]
    code: set[str]
    """Those in served code."""
    withheld: set[str]


def telling_words(text: str) -> set[str]:
    """Return the words that could be a secret or a part of one."""
    return {word for word in re.findall(_WORD, text) if not re.fullmatch(_ORDINARY, word)}


def homes_of(words: Iterable[str], root: Path) -> Homes:
    """Look for the words in the user's own tree, even if `root` is a copy of it."""
    root, wanted, homes = origin_of(root), sorted(words), Homes(set(), set(), set())
    ignored = Ignored(root)
    for start in range(0, len(wanted), _WORDS_PER_SEARCH):
        batch = wanted[start : start + _WORDS_PER_SEARCH]
        with closing(ripgrep.hits("|".join(map(re.escape, batch)), str(root), fixed=False)) as hits:
            for file, own in groupby(hits, lambda hit: hit.path):
                path, text = os.path.relpath(file, root), b"\n".join(hit.text for hit in own)
                found = {word for word in batch if os.fsencode(word) in text}
                visible = b"" if access.why_not_served(root, path, ignored) else secrets.masked(path, text)
                served = {word for word in found if os.fsencode(word) in visible}
                homes.served.update(served)
                homes.code.update(served if tree.is_code(path) else ())
                homes.withheld.update(found - served)
    return homes


def for_a_model(output: str, root: Path, values: Iterable[str] = ()) -> str:
    """Return a job's output without the given values, and without the words that only withheld files hold."""
    output = secrets.redact(output, values)
    homes = homes_of(telling_words(output), root)
    return secrets.redact(output, homes.withheld - homes.served)
