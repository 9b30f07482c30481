import base64
import os
import random
import re
import subprocess
import sys

import pytest

from ousast.errors import UsageError
from ousast.source.caps import READ, estimate_tokens
from ousast.source.tools.reading import excerpt, read

SOURCE = "#define LIMIT 4\n\nint parse(int n)\n{\n\n    return n;\n}\ntypedef struct box {\n  int a;\n} box;\n"
PARSE = "src/a.c:3-7 parse\n3 int parse(int n)\n4 {\n6     return n;\n7 }"


@pytest.fixture
def target(target_of):
    return target_of({"src/a.c": SOURCE, "x/same.c": "", "y/same.c": "", "Makefile": "all:\r\n"})


def test_each_form_of_reference(target):
    for ref in ("parse", "parse()", "a.c:6", "src/a.c:6:12", f"{target.source}/src/a.c:4"):
        assert read(target, ref) == PARSE
    assert read(target, "LIMIT") == "src/a.c:1-1 LIMIT\n1 #define LIMIT 4"
    assert read(target, "struct box") == "src/a.c:8-10 box\n8 typedef struct box {\n9   int a;\n10 } box;"
    assert read(target, "a.c:10-99") == excerpt(target, "src/a.c", 10, 10) == "src/a.c:10-10\n10 } box;"
    assert read(target, "Makefile") == "Makefile:1-1\n1 all:"


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("prase", "Close names: parse"),
        ("same.c", "x/same.c, y/same.c"),
        ("none.c", "not in the target"),
        ("a.c:50-60", "has lines 1-10"),
        ("a.c:5-2", "has lines 1-10"),
        ("src/", "is a folder"),
        (" ", "Say what to read"),
        pytest.param("a\0\ud800" * 999, "No definition", id="garbled name"),
        pytest.param("a\0\ud800.c", "not in the target", id="garbled path"),
    ],
)
def test_mistakes(target, ref, message):
    with pytest.raises(UsageError, match=message):
        read(target, ref)


def test_other_definitions_are_listed(target_of):
    target = target_of({"a.cc": "int f(int) { }\nint f(long) { }", "tests/t.c": "int f() { }"})
    assert read(target, "f") == "a.cc:1-1 f\n1 int f(int) { }\na.cc:2-2 f\n2 int f(long) { }\n[also tests/t.c:1-1]"


def test_a_stale_index_is_noticed(target, user):
    read(target, "parse")
    user.tree({"src/a.c": "int parse() { }", "new.c": "int fresh() { }"})
    assert read(target, "parse") == "src/a.c:1-1 parse\n1 int parse() { }"
    assert read(target, "fresh").startswith("new.c")


@pytest.mark.parametrize("line", ["a", "return value;" * 9, "漢字" * 50, "0x1f, " * 12])
def test_a_cut_result_leads_to_the_rest(target_of, line):
    target = target_of({"big.txt": f"{line}\n" * 500})
    numbers, refs = [], ["big.txt"]
    while refs:
        page = read(target, refs[0])
        assert page.count("\n") < READ.lines
        assert len(page.encode()) <= READ.bytes
        assert estimate_tokens(page) <= READ.tokens
        numbers += map(int, re.findall(r"(?m)^(\d+) ", page))
        refs = re.findall(r"the rest is (.*)\]", page)
    assert numbers == list(range(1, 501))


def test_a_line_deep_in_a_long_function_is_shown(target_of):
    target = target_of({"a.c": "void f() {\n" + "step();\n" * 900 + "}"})
    assert read(target, "a.c:800").startswith("a.c:780-820 f\n")


def test_encoded_data_is_charged_as_such():
    # Real tokenizers need about two tokens for three characters of base64.
    assert estimate_tokens(base64.b64encode(random.Random(0).randbytes(3000)).decode()) > 4000 * 0.7


def test_long_lines_and_control_characters(target_of):
    target = target_of({os.fsdecode(b"\xe9.txt"): b"\x1b[2J\xe9\r\xe2\x80\xae\n" + b"x" * 5_000_000})
    header, first, second, footer = read(target, r"\udce9.txt").split("\n")
    assert (header, first) == (r"\udce9.txt:1-2", r"1 \x1b[2J\xe9\r\u202e")
    assert second == f"2 {'x' * (READ.width - 1)}…"
    assert "long line" in footer


def test_what_is_not_served(target_of, user, private_key):
    parser = 'char *marker = "-----BEGIN RSA PRIVATE KEY-----";'
    target = target_of({".env": "needle", "notes.txt": private_key, "a.bin": b"needle\0", "pem.c": parser})
    outside = user.tree({"out.txt": "needle"}, "elsewhere")
    for name, destination in {"plain.txt": ".env", "away": outside, "loop.c": "loop.c"}.items():
        (target.source / name).symlink_to(destination)
    os.mkfifo(target.source / "pipe.c")
    escapes = ("away/out.txt", "../elsewhere/out.txt", f"{outside}/out.txt")
    for ref in (".env", "plain.txt", "notes.txt", "a.bin", "loop.c", "pipe.c", *escapes):
        with pytest.raises(UsageError):
            read(target, ref)
        assert "needle" not in excerpt(target, ref, 1, 9)
    assert parser in read(target, "pem.c")


def test_the_warm_path_loads_nothing_heavy(target, request):
    read(target, "parse")
    script = f"""
import sys
from pathlib import Path
from ousast.source.tools.reading import read
from ousast.source.tools.searching import search
from ousast.workspace import find_target
target = find_target(None, Path({str(target.workspace.root)!r}))
read(target, "parse"), search(target, "parse")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=request.config.rootpath, text=True)
    heavy = {"dataclasses", "inspect", "tree_sitter", "subprocess", "multiprocessing", "tempfile", "shutil", "datetime"}
    assert not heavy & set(loaded.split())
