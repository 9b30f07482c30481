import subprocess

import pytest

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source.changes import changed_functions
from ousast.source.index import Index
from ousast.workspace import find_target

PYTHON = "def a():\n    work()\n    check()\n\ndef b():\n    a()\n\ndef c():\n    b()\n"
C = "int d() {\n  return 1;\n}\nint e() {\n  return d();\n}\nint f() {\n}\n"


def git(root, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture
def repository(user):
    root = user.tree({"app/a.py": PYTHON, "app/d.c": C, ".gitattributes": "* filter=own diff=own\n"})
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(root, *command)
    return root


def changed(user, folder, rev="HEAD"):
    target = find_target(str(folder), user.workspace)
    index = Index(target)
    index.refresh()
    return {function.name for function in changed_functions(target, Sandbox(target.folder / "jobs"), index, rev)}


@pytest.mark.parametrize("folder", [".", "app"])
def test_edits_deletions_and_new_files_count_with_their_callers(user, repository, folder):
    for setting in ("filter.own.clean", "diff.own.textconv", "core.fsmonitor"):
        git(repository, "config", setting, "false")
    git(repository, "config", "filter.own.required", "true")
    assert changed(user, repository / folder) == set()
    (repository / "app/a.py").write_text("\n\n" + PYTHON.replace("    check()\n", ""))
    (repository / "app/d.c").write_text(C.replace("1", "2"))
    (repository / "app/new.js").write_text("function g() {}\n")
    assert changed(user, repository / folder) == {"a", "b", "d", "e", "g"}


def test_an_unknown_revision_and_a_missing_repository_are_named(user, repository):
    with pytest.raises(UsageError, match="no commit `nope`"):
        changed(user, repository, "nope")
    with pytest.raises(UsageError, match="not in a git repository"):
        changed(user, user.tree({"a.py": PYTHON}, "plain"))
