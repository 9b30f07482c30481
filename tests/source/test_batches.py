import re
from typing import NamedTuple

from ousast.source.batches import at_most, parse_files


class Facts(NamedTuple):
    size: int
    cut_short: bool = False


def parser(file, source):
    with at_most(0.2):
        re.fullmatch(rb"(a+)+b", source)
    return Facts(len(source))


def test_a_file_that_stalls_its_parser_is_cut_short_and_the_rest_are_parsed(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # Some builds of Python lack it.
    sources = {"first": b"a", "endless": b"a" * 99, "last": b"aa"}
    batches = parse_files(parser, sources.items(), lambda: None, may_stall=True)
    parsed = {file: facts for batch in batches for file, facts in batch.items()}
    assert parsed == {"first": Facts(1), "endless": Facts(0, cut_short=True), "last": Facts(2)}
