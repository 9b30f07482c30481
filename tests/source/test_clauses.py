"""Which edits change what a function does, and which only change the inputs that it selects."""

import pytest

from ousast.source.diffs.catalog import Snippet
from ousast.source.diffs.clauses import ClauseSet


def effect(code, file):
    piece = Snippet("f", "function", file, 1, code)
    return ClauseSet([piece], {}).effect(piece)


@pytest.mark.parametrize(
    ("file", "code", "old", "new"),
    [
        ("a.c", "if (data[0] != 1) return;", "!= 1", "!= 2"),
        ("a.c", 'if (memcmp(data, "V1", 2)) return;', "V1", "V2"),
        ("a.c", "switch (kind) { case 7: go(); }", "7", "8"),
        ("a.c", "go(1); /* once */", "go(1); /* once */", "go( 1 );"),
        ("a.py", 'if text.startswith("v1"):\n    go()', "v1", "v2"),
        ("a.py", '"""Old words."""\ngo()  # now', "Old", "New"),
    ],
)
def test_an_edit_that_leaves_the_effect(file, code, old, new):
    assert effect(code, file) == effect(code.replace(old, new), file)


@pytest.mark.parametrize(
    ("file", "code", "old", "new"),
    [
        ("a.c", "if (size > 64) return;", "64", "8"),
        ("a.c", "if (read(file, name, 64) == -1) return;", "64", "8"),
        ("a.c", "free(name); show(name);", "free(name); show(name);", "show(name); free(name);"),
        ("a.py", 'return run(f"ping {host}").status == 0', "{host}", "{quote(host)}"),
    ],
)
def test_an_edit_that_changes_the_effect(file, code, old, new):
    assert effect(code, file) != effect(code.replace(old, new), file)
