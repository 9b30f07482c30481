"""Cards for round trips: pairs of public functions of which one should undo the other."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial

from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter
from ousast.cards.strategies.driver import objects_of, show_interface
from ousast.runners.native.drivers import api, naming

_INVERSES = {
    "parse": ("print", "serialize", "stringify", "dump", "emit", "write"),
    "load": ("dump", "save", "serialize"),
    "decode": ("encode",),
    "decompress": ("compress",),
    "uncompress": ("compress",),
    "inflate": ("deflate",),
    "deserialize": ("serialize",),
    "unmarshal": ("marshal",),
    "unpack": ("pack",),
    "unescape": ("escape",),
    "decrypt": ("encrypt",),
}
_ASSISTS = naming.Vocabulary("set get reset bound size params copy pending prime tune header dict")
_RETIRED = re.compile(r"(?i)deprecated|obsolete")
_LEAST_LIKENESS = 0.6
_CARDS_PER_VERB = 2


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    interface = context.interface
    defined = {declared: function for function, declared in interface.by_definition.items()}
    usable = [declared for declared in defined if not (_takes_a_file(declared) or _RETIRED.search(declared.doc))]
    cards: Counter[tuple[str, str]] = Counter()
    paired: set[api.ApiFunction] = set()
    # Among pairs that fit equally well, the one with the shortest names is the plainest.
    pairs = sorted(_pairs(usable), key=lambda pair: (-pair[0], len(pair[2].name), pair[2].name, pair[3].name))
    for likeness, verb, reader, writer in pairs:
        if paired.isdisjoint((reader, writer)) and cards[verb, reader.header] < _CARDS_PER_VERB:
            paired |= {reader, writer}
            cards[verb, reader.header] += 1
            includes = ", ".join(dict.fromkeys(f'#include "{one.include}"' for one in (reader, writer)))
            ask = (
                f"What {writer.name} writes, {reader.name} should read back unchanged."
                f" With add_driver, make that round trip on the input: {includes}."
            )
            show = partial(show_interface, interface, [reader, writer])
            score = 10 * likeness / cards[verb, reader.header]
            yield CardDraft(defined[writer], score, ask, show, about=reader.name)


def _pairs(functions: list[api.ApiFunction]) -> Iterator[tuple[float, str, api.ApiFunction, api.ApiFunction]]:
    """Yield pairs of functions of which one should undo the other, such as a parser and a printer.

    Each is (likeness, the reader's verb, reader, writer). The likeness is that of the two names without their verbs.
    """
    for verb, inverses in _INVERSES.items():
        writers = [pair for inverse in inverses for pair in _with_verb(functions, inverse)]
        for reader, stem in _with_verb(functions, verb):
            for writer, other in writers:
                shared = objects_of(reader) & objects_of(writer)
                if shared or (not objects_of(reader) | objects_of(writer) and _takes_bytes(reader)):
                    likeness = SequenceMatcher(None, stem, other).ratio()
                    if likeness >= _LEAST_LIKENESS:
                        yield likeness, verb, reader, writer


def _with_verb(functions: list[api.ApiFunction], verb: str) -> Iterator[tuple[api.ApiFunction, str]]:
    """Yield each function that has the verb in its name, with the rest of that name.

    The verb may have an `s` or a `b` after it, as in `loads`. A noun such as `parser` does not count.
    """
    for function in functions:
        words = naming.words(function.short_name)
        said = [word for word in words if word.startswith(verb) and word[len(verb) :] in ("", "s", "b")]
        if said and not any(function.short_name in kind for kind in (naming.MAKES, naming.DESTROYS, _ASSISTS)):
            yield function, function.short_name.lower().replace(verb, "", 1)


def _takes_bytes(function: api.ApiFunction) -> bool:
    return any(one.type.is_bytes for one in function.parameters)


def _takes_a_file(function: api.ApiFunction) -> bool:
    return any(one.name in naming.PATH or one.name in naming.DESCRIPTOR for one in function.parameters)


DRAFTERS = (Drafter(_drafts, (Capability.DRIVERS,), asks_for_driver=True),)
