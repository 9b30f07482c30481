"""The code that a crash came through, kept so that a later change can be told from a fix."""

import json
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from ousast.runners.crash import Frame
from ousast.runners.runner import Origin, Trial
from ousast.source.catalog import Catalog, Piece
from ousast.source.facts import DRIVER_ENTRY
from ousast.source.tokens import Tokens, tokens_of

MOST_PIECES = 200


class Footprint(NamedTuple):
    site: Piece
    """The function at fault."""
    line: int
    stack: list[Piece]
    """The product's functions on the stack."""
    history: list[Piece]
    """Those that allocated and freed the memory."""
    used: list[Piece]
    """The other definitions that these and the harness lead to, the nearest first."""
    neighbours: list[str]
    """All that the site's file defined, none of which can be the site under a new name."""

    @property
    def pieces(self) -> list[Piece]:
        return list(dict.fromkeys([self.site, *self.stack, *self.history, *self.used]))

    @property
    def statement(self) -> Tokens:
        return line_tokens(self.site.code.split("\n")[self.line - self.site.first_line], self.site.file)

    def dumps(self) -> bytes:
        return zlib.compress(json.dumps(self).encode())

    @classmethod
    def loads(cls, content: bytes) -> "Footprint":
        site, line, *groups, neighbours = json.loads(zlib.decompress(content))
        stack, history, used = (list(map(Piece._make, group)) for group in groups)
        return cls(Piece._make(site), line, stack, history, used, neighbours)


def line_tokens(line: str, file: str) -> Tokens:
    return tokens_of(line.strip(), file)


def footprint_of(trial: Trial, catalog: Catalog, harness_code: str) -> Footprint | None:
    """None if the fault lies in no function that the tree's source has."""
    crash, harness = trial.crash, trial.harness
    if not (crash and crash.site and (site := catalog.function_at(crash.site.file, crash.site.line))):
        return None
    driver = harness.file.partition("/")[2] if harness.origin is Origin.TREE else None

    def is_product(piece: Piece) -> bool:
        is_harness = piece.file != site.file and (piece.file == driver or catalog.is_test(piece.file))
        return not is_harness and piece.name != DRIVER_ENTRY

    def functions(frames: Iterable[Frame]) -> list[Piece]:
        pieces = (catalog.function_at(frame.file, frame.line) for frame in dict.fromkeys(frames))
        return list(dict.fromkeys(piece for piece in pieces if piece and is_product(piece)))

    stack, history = functions(crash.frames), functions(crash.history)
    words = [token for piece in (site, *stack, *history) for token in piece.tokens]
    used = catalog.mentioned([*words, *tokens_of(harness_code, harness.file or crash.site.file)], MOST_PIECES)
    return Footprint(site, crash.site.line, stack, history, list(filter(is_product, used)), catalog.words_in(site.file))
