import shutil
import subprocess

import pytest

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source.diffs.changes import change_since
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
    return {one.name for one in change_since(target, Sandbox(target.folder / "jobs"), index, rev).affected}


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


def test_a_renamed_file_has_not_changed_and_the_callers_of_a_deleted_function_have(user, repository):
    git(repository, "mv", "app/a.py", "app/renamed.py")
    assert changed(user, repository) == set()
    (repository / "app/renamed.py").write_text(PYTHON[PYTHON.index("def b") :])
    (repository / "app/d.c").write_text(C[C.index("int e") :])
    assert changed(user, repository) == {"b", "e"}


def test_a_linked_work_tree_is_compared_with_where_its_branch_began(user, repository):
    linked = user.folder / "linked"
    git(repository, "branch", "-M", "main")
    git(repository, "worktree", "add", "-b", "topic", linked)
    (repository / "app/d.c").write_text(C.replace("1", "2"))
    git(repository, "commit", "-am", "Go on")
    (linked / "app/a.py").write_text(PYTHON.replace("    b()", "    b(1)"))
    assert changed(user, linked / "app", "main") == {"c"}
    impostor = user.tree({".git": (linked / ".git").read_text(), "a.py": PYTHON}, "impostor")
    with pytest.raises(UsageError, match="no commit"):
        changed(user, impostor)


def test_a_submodule_has_its_own_history_and_a_shallow_clone_says_what_it_lacks(user, repository):
    git(repository, "commit", "--allow-empty", "-m", "Go on")
    outer = user.tree({"notes.txt": ""}, "outer")
    git(outer, "init")
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", "--depth=1", f"file://{repository}", "inner")
    (outer / "inner/app/a.py").write_text(PYTHON.replace("    b()", "    b(1)"))
    assert changed(user, outer / "inner") == {"c"}
    with pytest.raises(UsageError, match="--unshallow"):
        changed(user, outer / "inner", "HEAD~1")


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--shared", {"c"}), ("--separate-git-dir=apart", {"c"}), ("--filter=blob:none", {"a", "b", "c"})],
)
def test_a_clone_that_keeps_its_objects_elsewhere_is_compared_too(user, repository, option, expected):
    """Where the old text is not at hand, all of the file counts as changed."""
    (repository / "app/a.py").write_text(PYTHON.replace("    b()", "    b(1)"))
    git(repository, "commit", "-am", "Go on")
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(user.folder, "clone", option, f"file://{repository}" if "filter" in option else repository, "clone")
    assert changed(user, user.folder / "clone", "HEAD~1") == expected


def test_a_tree_that_ships_a_pointer_to_another_repository_is_not_shown_it(user, repository):
    git(user.folder, "clone", "--shared", repository, "clone")
    unpacked = shutil.copytree(user.folder / "clone", user.folder / "unpacked")
    for impostor in (unpacked, user.tree({".git": f"gitdir: {repository}/.git", "a.py": PYTHON}, "impostor")):
        with pytest.raises(UsageError, match="no commit"):
            changed(user, impostor)
