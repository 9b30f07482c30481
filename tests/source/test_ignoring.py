"""What counts as ignored, checked against git itself."""

import random
import subprocess

import pytest

from ousast.source import tree
from ousast.source.repository.ignoring import Ignored

NAMES = ["a", "b", "a.log", "b.c", "x y", "Make.pyc", "#n", "é"]
PARTS = [*NAMES[:6], "*", "**", "*.log", "?", "*.py[cod]", "[!a]", "[^b].c", r"\#n", r"x\ y", "a*", "é"]


@pytest.fixture
def git(user, monkeypatch):
    monkeypatch.setenv("HOME", user.env["HOME"])
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)

    def run(folder, *words):
        command = ["git", "-C", folder, "-c", "user.name=T", "-c", "user.email=t@example.invalid", *words]
        return subprocess.run(command, env=user.env, check=True, capture_output=True, text=True).stdout

    return run


def ignored_in(root):
    ignored = Ignored(root)
    return {path for path, _ in tree.walk(root) if path in ignored}


def test_random_rules_mean_what_they_mean_to_git(user, git):
    files = [f"{folder}{name}" for folder in ("", "a/", "a/a/", "a/b/", "b/", "b/b/a/") for name in NAMES[2:]]
    root, dice = user.tree(dict.fromkeys([*files, "a/a/a", "b/b/b"], "")), random.Random(1)
    git(root, "init", "-q")

    def rule():
        path = "/".join(dice.choices(PARTS, k=dice.choice([1, 1, 2, 3])))
        return dice.choice(["", "", "!", "/", "!/"]) + path + dice.choice(["", "", "", "/", " "])

    for _ in range(150):
        places = (".gitignore", "a/.gitignore", "b/b/.gitignore", ".git/info/exclude")
        rules = {place: "\n".join(rule() for _ in range(4)) for place in places}
        user.tree(rules)
        expected = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")[:-1]
        assert ignored_in(root) == set(expected), rules


@pytest.mark.parametrize(
    ("making", "changing"),
    [
        ((), ("--index-version=2",)),
        ((), ("--skip-worktree", "deep/a.cfg")),
        ((), ("--index-version=4",)),
        ((), ("--split-index",)),
        (("--object-format=sha256",), ("--index-version=4",)),
    ],
)
def test_a_tracked_file_is_never_ignored(user, git, making, changing):
    tracked = ["deep/a.cfg", f"deep/{'n' * 200}.cfg", "deep/z.cfg", "out/kept.c"]
    root = user.tree(dict.fromkeys([*tracked, "deep/b.cfg", "out/made.c"], "") | {".gitignore": "*.cfg\nout/\n"})
    git(root, "init", "-q", *making)
    git(root, "add", "--force", *tracked)
    git(root, "update-index", *changing)
    assert ignored_in(root) == {"deep/b.cfg", "out/made.c"}
    assert ignored_in(root / "deep") == {"b.cfg"}
    (root / ".git/index").write_bytes(b"DIRC\0\0\0\2\xff\xff\xff\xffdamaged")
    assert ignored_in(root) >= set(tracked)


def test_the_users_own_excludes_count_with_or_without_a_repository(user, git):
    root = user.tree(dict.fromkeys(["a.mine", "a.work", "a.c", "sub/a.out"], "") | {"sub/.gitignore": "*.out\r\n"})
    user.tree({".config/git/ignore": "*.mine\n"}, "home")
    assert ignored_in(root) == {"a.mine", "sub/a.out"}
    user.tree(
        {".gitconfig": "[include]\npath = more\n", "more": '[core]\n excludesFile = "~/x"', "x": "*.work"}, "home"
    )
    git(root, "init", "-q")
    assert ignored_in(root) == {"a.work", "sub/a.out"}


def test_work_trees_and_nested_repositories(user, git):
    root = user.tree({".gitignore": "*.cfg\nprivate/\n", "a.cfg": "", "private/b.txt": "", "inner/c.cfg": ""})
    for folder, file in ((root, "a.cfg"), (root / "private", "b.txt"), (root / "inner", "c.cfg")):
        git(folder, "init", "-q")
        git(folder, "add", "--force", file)
    assert ignored_in(root) == {"private/b.txt"}
    assert ignored_in(root / "private") == set()
    git(root, "commit", "-qm", "First")
    git(root, "worktree", "add", "-q", user.folder / "linked")
    user.tree({".git/info/exclude": "*.cfg\n"})
    assert ignored_in(user.tree({"d.cfg": ""}, "linked")) == {"d.cfg"}


def test_a_tree_in_an_ignored_folder_is_judged_by_its_own_rules(user, git):
    git(user.tree({".gitignore": "*\n"}, "."), "init", "-q")
    assert ignored_in(user.tree({"a.c": "", "a.cfg": "", ".gitignore": "*.cfg\n"})) == {"a.cfg"}
