import pytest

from ousast.fix.checks import Refuted
from ousast.fix.patch import FileChange, as_patch, changes_of, check_mends_code, read_patch
from ousast.sandbox.local import Sandbox

HUNK = "@@ -1,2 +1,2 @@\n one\n-two\n+three\n"
GIT = f"diff --git a/src/a.c b/src/a.c\n--- a/src/a.c\n+++ b/src/a.c\n{HUNK}"


@pytest.fixture
def apply(user):
    source = user.tree({"src/a.c": "one\ntwo\n", "dos file.c": "one\r\ntwo"})
    (source / "out").symlink_to(user.tree({"a.c": "one\ntwo\n"}, "outside"))
    return lambda patch: changes_of(patch, source, Sandbox(user.folder / "jobs"))


@pytest.mark.parametrize(
    "patch",
    [
        GIT.encode(),
        GIT.rstrip().encode(),
        GIT.replace("\n", "\r\n").encode("utf-8-sig"),
        GIT.replace("\n", "\r\n").encode("utf-16"),
        f"--- src/a.c.orig\t2020-01-01\n+++ src/a.c\t2020-01-02\n{HUNK}".encode(),
        f"--- /home/me/old/src/a.c\n+++ /home/me/new/src/a.c\n{HUNK}".encode(),
    ],
)
def test_a_patch_is_read_however_it_was_saved(apply, user, patch):
    assert apply(read_patch(user.testcase(patch))) == {"src/a.c": FileChange(b"one\ntwo\n", b"one\nthree\n")}


@pytest.mark.parametrize(
    "patch",
    [
        "",
        GIT.replace("-two", "-four"),
        GIT.replace("src/", "out/"),
        "--- /dev/null\n+++ b/../new.c\n@@ -0,0 +1 @@\n+one\n",
        "diff --git a/b.c b/b.c\nnew file mode 120000\n--- /dev/null\n+++ b/b.c\n@@ -0,0 +1 @@\n+../outside/a.c\n",
    ],
)
def test_a_patch_that_does_not_fit_or_leaves_the_tree_is_refused(apply, patch):
    with pytest.raises(Refuted):
        apply(patch.encode())


def test_edits_become_a_patch_that_keeps_line_endings(apply):
    changes = {"dos file.c": FileChange(b"one\r\ntwo", b"one\r\nand\r\nthree")}
    assert apply(as_patch(changes)) == changes


def test_a_patch_cannot_trade_one_mention_of_the_sanitizer_for_another():
    before = b"// no_sanitize is not needed\nint parse() {}\n"
    check_mends_code({"a.c": FileChange(before, before + b"int more;\n")})
    with pytest.raises(Refuted, match="switch off"):
        check_mends_code({"a.c": FileChange(before, b'__attribute__((no_sanitize("address"))) int parse() {}\n')})
