"""What the words in a name say about a function or a parameter."""

import re
from os.path import commonprefix


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


class Vocabulary:
    """A word of four letters or more is also found at either end of a run-together one, as in `bufrelease`."""

    def __init__(self, *groups: str, endings: str = "") -> None:
        self._words = frozenset(" ".join(groups).split())
        self._affixes = tuple(word for word in self._words if len(word) > 3)
        self._endings = (*self._affixes, *endings.split())

    def __contains__(self, name: str) -> bool:
        return any(
            word in self._words or word.startswith(self._affixes) or word.endswith(self._endings)
            for word in words(name)
        )


def affinity(one: str, other: str) -> int:
    """How likely two functions are to be meant for each other, like `inflateInit` and `inflateEnd`."""
    return len(commonprefix([one.lower(), other.lower()])) + 3 * len(set(words(one)) & set(words(other)))


LENGTH = Vocabulary(
    "n nb len length size sz siz count cnt bytes num cap capacity avail cb cch max", endings="len sz"
)
OUTPUT = Vocabulary("out output dst dest destination to result res target cap capacity max ob o")
INPUT = Vocabulary("in input src source from ib i")
END = Vocabulary("end last limit stop")
PATH = Vocabulary("path file filename fname fn dir directory")
DESCRIPTOR = Vocabulary("fd fildes filehandle descriptor")
USER_DATA = Vocabulary(
    "user userdata opaque ctx context arg cookie closure priv self client ud udata payload extra"
)
SETTING = Vocabulary(
    "mode encoding charset format fmt units unit version locale sep separator delim indent options"
)
FORMAT = Vocabulary("format fmt")
FLAGS = Vocabulary("flag flags flg option opt opts extension extensions exts feature features mask")
LAST_PIECE = Vocabulary("final last finish eof done terminate")
KEEPS_A_COPY = Vocabulary("copy dup")
POSITION = Vocabulary("offset off pos position index idx start begin which own owns take flush")
LIMIT = Vocabulary("depth nesting limit")
DANGEROUS_FLAG = Vocabulary(
    "trust unsafe uncheck nocheck insitu inplace nocopy debug own padded novalid assume"
)

MAKES = Vocabulary("new create init alloc open make default setup begin start construct", endings="new")
DESTROYS = Vocabulary(
    "free destroy delete close release cleanup dispose fini deinit uninit end unref decref term del"
)
MANAGES_MEMORY = Vocabulary("alloc free adopt own take attach")
PARSES = Vocabulary(
    "parse load read decode decompress uncompress inflate unpack deserialize unmarshal compile scan"
)
FEEDS = Vocabulary("feed push update chunk")
WRITES = Vocabulary("write save dump print emit export store generate output encode")
COMPLETES = Vocabulary("compile slurp finish final complete resolve process")
PULLS = Vocabulary("next read scan step pull parse load decode")
USES = Vocabulary(
    "print dump serialize serialise stringify render emit encode generate write marshal pack walk visit traverse",
    "validate verify duplicate dup clone copy compare equal equals sort normalize minify html xml json format digest",
)
LOOKS_UP = Vocabulary("get find lookup query search select has contains match pointer")
CHANGES = Vocabulary("set add append insert remove replace detach put link reset")
