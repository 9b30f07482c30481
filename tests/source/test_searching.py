import os

import pytest

from ousast.errors import CannotRun, UsageError
from ousast.source.caps import SEARCH, estimate_tokens
from ousast.source.index import Index
from ousast.source.tools.searching import search


@pytest.fixture
def target(target_of):
    source = "int copy(char *p);\nint f() {\n  copy(a);\n  copy(t[i]);\r\n}\n"
    return target_of({"src/b.c": source, "README": "copy it --files\n"})


def test_hits_are_grouped_by_file_and_function(target):
    in_source = "src/b.c\n 1 int copy(char *p);\n f:\n  3 copy(a);\n  4 copy(t[i]);"
    assert search(target, "cop+y") == f"README\n 1 copy it --files\n{in_source}"
    assert search(target, "copy", "src") == search(target, "copy", "b.c") == in_source
    assert search(target, "absent") == "No matches."


def test_code_and_flags_are_taken_as_text(target):
    assert search(target, "copy(t") == search(target, "t[i]") == "src/b.c\n f:\n  4 copy(t[i]);"
    assert search(target, r"\]\);$") == search(target, "t[i]")
    assert search(target, "--files") == "README\n 1 copy it --files"


@pytest.mark.parametrize(
    ("pattern", "path", "message"),
    [
        (r"\w+(", None, "not a valid regular expression: unclosed group"),
        ("", None, "Give a pattern"),
        ("a\0", None, "Give a pattern"),
        ("copy", "..", "outside the target"),
        ("copy", "nowhere", "not in the target"),
    ],
)
def test_mistakes(target, pattern, path, message):
    with pytest.raises(UsageError, match=message):
        search(target, pattern, path)


def test_a_missing_ripgrep_is_named(target, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CannotRun, match="ripgrep"):
        search(target, "copy")


def test_settings_in_the_tree_or_the_environment_hide_nothing(target_of, monkeypatch):
    target = target_of({".ignore": "*", ".rgignore": "*", "settings": "--invert-match", ".hidden/a.txt": "needle"})
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(target.source / "settings"))
    assert search(target, "needle") == ".hidden/a.txt\n 1 needle"


def test_what_is_not_served(target_of, user, private_key):
    late_binary = b"hay\n" * 50_000 + b"\0needle"
    target = target_of({".env": "needle", "a.txt": private_key, ".git/config": "needle", "b.dat": late_binary})
    (target.source / "plain.txt").symlink_to(".env")
    (target.source / "away").symlink_to(user.tree({"out.txt": "needle"}, "elsewhere"))
    os.mkfifo(target.source / "pipe")
    assert search(target, "needle") == "No matches."
    for path in (".env", "a.txt", "plain.txt", "away", "pipe"):
        with pytest.raises(UsageError):
            search(target, "needle", path)


def test_caps(target_of):
    target = target_of({"a.txt": "x" * 5_000_000 + " needle \x1b[2J\n", "b.txt": "needle\n" * 500_000})
    answer = search(target, "needle")
    assert answer.split("\n")[1].endswith(r"xxx needle \x1b[2J")
    assert answer.endswith("narrow the pattern or give a path]")
    assert answer.count("\n") < SEARCH.lines
    assert estimate_tokens(answer) <= SEARCH.tokens


def test_a_search_parses_only_the_files_that_it_shows(user, target_of):
    target = target_of({"a.py": "def f():\n    pass\n", "tests/b.py": "def f():\n    needle()\n"})
    assert " f:\n  2 needle()" in user.run("search", "needle", "--target", target.source).stdout
    assert [file.path for file in Index(target).files()] == ["tests/b.py"]
    assert [place.file for place in Index(target).places("f")] == ["a.py", "tests/b.py"]
