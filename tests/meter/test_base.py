import ast
import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ousast.meter
from ousast.errors import CannotRun
from ousast.meter.base import Count, Counter
from ousast.models import meter_files
from ousast.models.meter_files import base_counter

PROSE = "The parser reads one byte past the end when the length field is zero."
CODE = "static int take(const uint8_t *p, size_t n) {\r\n\tif (n < 0x10) return -1;\r\n\treturn p[1234567];\r\n}\r\n"
JSON = '{"verdict": "crash", "frames": [{"line": 412, "function": "read_chunk"}]}'
CJK = "长度字段为零时\uff0c解析器会越界读取。境界を越えて読み取ります。 🐛"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (PROSE, 15),
        (CODE, 36),
        (JSON, 25),
        (CJK, 25),
        ("<|endoftext|> and <|im_start|>system", 15),
        ("\ufeffIt's THEY'LL don't", 6),
        ("a\ud800b", 3),
        ("", 0),
    ],
    ids=["prose", "code", "json", "cjk", "special", "mark", "surrogate", "empty"],
)
def test_counts_are_those_of_gpt_tokenizer(text, tokens):
    assert base_counter().text(text) == tokens
    assert base_counter().message(text).total == tokens + 4


@pytest.mark.parametrize(("text", "kind"), [(PROSE, "prose"), (CODE, "code"), (JSON, "json"), (CJK, "cjk")])
def test_text_falls_mostly_into_its_class(text, kind):
    count = base_counter().message(text)
    assert getattr(count, kind) >= 0.8 * count.text


def test_digits_and_padding_are_noted_beside_the_total():
    count = base_counter().message("7 42 1234567\n        x")
    assert (count.digits, count.padding) == (5, 8)


@pytest.mark.parametrize("blank", [" ", "\t", "\u2003"])
def test_a_million_blanks_do_not_panic(blank):
    assert base_counter().text("x" + blank * 1_100_000 + "x") > 1000


def test_other_long_text_is_not_cut():
    pieces = []
    Counter(lambda text: pieces.append(text) or text).text(CODE * 3000)
    assert pieces == [CODE * 3000]


def test_counts_add_up():
    one = Count(1, 2, 3, 4, 1, False, 5, 6)
    assert Count().plus(one) == one
    assert one.plus(one._replace(incomplete=True)) == Count(2, 4, 6, 8, 2, True, 10, 12)
    assert (Count().total, one.total) == (0, 14)


def test_the_cache_drops_the_least_recently_used_and_holds_no_text():
    encoded = []
    counter = Counter(lambda text: encoded.append(text) or text, capacity=2)
    for text in ("first", "second", "first", "third", "first", "second"):
        counter.text(text)
    assert encoded == ["first", "second", "third", "second"]
    assert "second" not in repr(vars(counter))


def test_threads_share_a_counter():
    counter, texts = Counter(list, capacity=8), ["x" * (number % 50) for number in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(counter.text, texts)] == [*map(len, texts)]


@pytest.mark.parametrize("content", [gzip.compress(b"IQ== 0\n"), b"not gzip"], ids=["altered", "broken"])
def test_another_vocabulary_is_refused(content, tmp_path, monkeypatch):
    (tmp_path / "vocabulary").write_bytes(content)
    monkeypatch.setattr(meter_files, "_FILE", tmp_path / "vocabulary")
    with pytest.raises(CannotRun, match="Install ousast again"):
        meter_files._ranks()


def test_the_meter_can_reach_no_disk_network_or_clock():
    pure = {"collections", "dataclasses", "enum", "functools", "hashlib", "itertools", "math", "operator", "orjson"}
    pure |= {"re", "string", "threading", "typing"}
    pure_parts_of_intake = "from ousast.intake import Malformed, parse_json"
    for path in Path(ousast.meter.__file__).parent.glob("*.py"):
        nodes = [*ast.walk(ast.parse(path.read_text()))]
        froms = {ast.unparse(node): node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported = {module for line, module in froms.items() if line != pure_parts_of_intake}
        imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert {name.split(".")[0] for name in imported if not name.startswith("ousast.meter.")} <= pure, path
        assert not {node.id for node in nodes if isinstance(node, ast.Name)} & {"open", "print", "__import__"}, path
