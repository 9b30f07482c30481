"""Guesses what a function or a parameter does from the words in its name."""

import re
from functools import cache
from itertools import takewhile

# These endings turn a verb into something else: `parser` names a thing, and `parsed` a state.
_NOUN_ENDINGS = ("r", "er", "or", "ner", "ion", "ing", "d", "ed", "able")

_FALSE_FRIENDS = re.compile(r"(pay|over|un|up|down|work)load|thread|spread|ready|append|depend|renew|(pre)?processor")


@cache
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


class Vocabulary:
    """A set of words to look for in identifiers: `name in vocabulary` is true if the name has one of the words.

    A word of four letters or more also matches the start or end of a longer word, as `release` does in `bufrelease`.
    """

    def __init__(self, *groups: str, endings: str = "") -> None:
        self._words = frozenset(" ".join(groups).split())
        self._beginnings = tuple(word for word in self._words if len(word) > 3)
        self._endings = (*self._beginnings, *endings.split())
        self._answers: dict[str, bool] = {}

    def __contains__(self, name: str) -> bool:
        if name not in self._answers:
            self._answers[name] = any(word in self._words or self._is_part_of(word) for word in words(name))
        return self._answers[name]

    def _is_part_of(self, word: str) -> bool:
        begins = any(word.startswith(stem) and word[len(stem) :] not in _NOUN_ENDINGS for stem in self._beginnings)
        return (begins or word.endswith(self._endings)) and not _FALSE_FRIENDS.match(word)


def affinity(one: str, other: str) -> int:
    """Return a score for how likely two functions are to belong together, like `inflateInit` and `inflateEnd`."""
    common = takewhile(lambda pair: pair[0] == pair[1], zip(one.lower(), other.lower(), strict=False))
    return len(list(common)) + 3 * len(set(words(one)) & set(words(other)))


# These vocabularies are for the names of parameters.
LENGTH = Vocabulary("n nb length size siz count cnt bytes num cap capacity avail cb cch max", endings="len sz")
COUNT = Vocabulary("n nb count cnt num")
SIZE_HINT = Vocabulary("unit step grow chunk block initial hint stride pitch")
DIMENSION = Vocabulary("w h width height rows columns cols")
OUTPUT = Vocabulary(
    "out output dst dest to result res target cap capacity max ob o err error errbuf outbuf outlen", "maxlen maxsize"
)
INPUT = Vocabulary("in input src source from ib i inbuf inlen srclen")
CURSOR = Vocabulary("in input src source cursor cur p pp ptr buf buffer data next")
END = Vocabulary("end last limit stop")
PATH = Vocabulary("path file fname fn dir directory")
DESCRIPTOR = Vocabulary("fd fildes descriptor")
USER_DATA = Vocabulary("user opaque ctx context arg cookie closure priv self client ud udata extra baton")
SETTING = Vocabulary("mode encoding charset format fmt units unit version locale sep separator delim indent options")
FORMAT = Vocabulary("format fmt")
FLAGS = Vocabulary("flag flg option opt opts extension exts feature mask")
LAST_PIECE = Vocabulary("final last finish eof done terminate")
KEEPS_A_COPY = Vocabulary("copy dup")
POSITION = Vocabulary("offset off pos position index idx start begin which own owns take flush")
LIMIT = Vocabulary("depth nesting limit")
DANGEROUS_FLAG = Vocabulary(
    "trust trusted unsafe unchecked nocheck novalidate assume insitu inplace nocopy padded debug own static"
)

# These vocabularies are for the names of functions.
MAKES = Vocabulary("create init alloc open make default setup begin start construct", endings="new")
DESTROYS = Vocabulary("free destroy delete close release cleanup dispose deinit uninit end unref decref del drop")
MANAGES_MEMORY = Vocabulary("alloc allocator free adopt own take attach")
PARSES = Vocabulary("parse load read decode decompress uncompress inflate unpack deserialize unmarshal compile scan")
SOURCES = Vocabulary("input source src data buffer buf file stream mem memory string")
FEEDS = Vocabulary("feed push update chunk")
WRITES = Vocabulary("write writer save dump print printer emit export store generate output encode serialize")
COMPLETES = Vocabulary("compile slurp finish final complete resolve process")
PULLS = Vocabulary("next read scan step pull parse load decode")
USES = Vocabulary(
    "print dump serialize serialise stringify render emit encode generate write save marshal pack describe to",
    "walk visit traverse iterate foreach each accept validate verify duplicate dup clone compare equal sort",
    "normalize minify digest draw rasterize",
)
COPIES = Vocabulary("dup duplicate clone copy generate create")
LOOKS_UP = Vocabulary("get find lookup query search select has contains match")
CHANGES = Vocabulary("set add append insert remove replace detach put link unlink reset clear push pop swap move")
RUNS = Vocabulary("run exec execute call invoke eval wait lock unlock loop ref retain")
TELLS_SUBTYPE = Vocabulary("type typeof kind is isa as")
