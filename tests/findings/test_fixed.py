"""A finding is fixed when its code was mended, and stays the same finding when that code is only renamed."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from ousast.board import MIGRATIONS

TREE = {
    "note.h": """\
#include <stddef.h>
#define FORMAT 'a'
#define LONGEST 60
#define ROOM 8
struct note { char *title; };
int is_plausible(const char *text, size_t size);
""",
    "check.c": """\
#include "note.h"
int is_plausible(const char *text, size_t size) {
    if (size < 2 || text[1] != ':') return 0;
    return 1;
}
""",
    "main.c": """\
#include "note.h"
#include <stdio.h>
#include <stdlib.h>

static void open_note(struct note *note) {
    note->title = malloc(ROOM);
}

static void set_title(struct note *note, const char *text, size_t size) {
    if (size == 0) return;
    for (size_t at = 0; at < size; at++)
        note->title[at] = text[at] | 32;
}

/* These lines keep the caller out of
   the part of the file that a report
   quotes, which is all that is known
   of a finding without a footprint. */

static int parse(const char *text, size_t size) {
    struct note note;
    if (text[0] != FORMAT || text[2] != '1') return 1;
    if (size > LONGEST) return 2;
    if (!is_plausible(text, size)) return 3;
    open_note(&note);
    set_title(&note, text, size);
    return 0;
}

int main(void) {
    char text[64] = {0};
    return parse(text, fread(text, 1, sizeof text, stdin));
}
""",
}
OPEN = "    open_note(&note);"
NEW_FORMAT = {"FORMAT 'a'": "FORMAT 'b'"}
MENDED = {
    "a guard in the function": {"size == 0": "size == 0 || size > ROOM"},
    "a guard in a caller": {OPEN: f"    if (size > ROOM) return 4;\n{OPEN}"},
    "a guard beside the stack": {"    return 1;\n}": "    return size <= ROOM;\n}"},
    "a guard for one kind": {OPEN: f"    if (text[1] == ':' && size > ROOM) return 4;\n{OPEN}"},
    "a tighter limit": {"LONGEST 60": "LONGEST 8"},
    "more room": {"ROOM 8": "ROOM 64"},
}
NOT_MENDED = {
    "another format": NEW_FORMAT,
    "another literal in a caller, with other work": {"'1'": "'2'", OPEN: f"    if (size < 3) return 4;\n{OPEN}"},
    "another literal beside the stack": {"':'": "'='"},
    "a new mark in the header": {OPEN: f"    if (text[3] != '#') return 4;\n{OPEN}"},
    "a moved field": {"text[2] != '1'": "text[4] != '1'"},
    "the call removed": {"    set_title(&note, text, size);\n": ""},
    "a new name and a comment": NEW_FORMAT | {"set_title": "put_title", "| 32;": "| 32; /* Lower case. */"},
}


@pytest.fixture(scope="module")
def reporter(new_user):
    user = new_user()
    (verdict,) = user.probe("a:1 and a long title", options=["--target", user.tree(TREE), "--confirm"], status=1)
    shutil.copytree(user.workspace, user.folder / "as filed", symlinks=True)
    user.id = verdict["signature"]
    return user


@pytest.fixture
def user(reporter):
    shutil.rmtree(reporter.workspace)
    shutil.rmtree(reporter.folder / "tree")
    shutil.copytree(reporter.folder / "as filed", reporter.workspace, symlinks=True)
    reporter.tree(TREE)
    return reporter


def after(user, edits, files=TREE):
    """The findings once the tree has been edited so, and the filed inputs have run on it."""
    for old, new in edits.items():
        assert any(old in text for text in files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
    user.tree(files)
    user.probe("")
    return user.json("ousast", "findings")


def ids(entries):
    return [entry["id"] for entry in entries]


def as_released(user):
    """Take the board back to the tables of the first release."""
    (path,) = user.workspace.glob("output/*/board.db")
    stored = path.with_name("stored.db")
    with closing(sqlite3.connect(stored)) as board:
        board.executescript(";".join([*MIGRATIONS[:3], "PRAGMA user_version = 3"]))
        board.execute("ATTACH ? AS newer", [str(path)])
        for table in ("crashes", "decisions"):
            columns = ", ".join(row[1] for row in board.execute(f"PRAGMA main.table_info({table})"))
            board.executescript(f"INSERT INTO {table} SELECT {columns} FROM newer.{table}")
    stored.replace(path)


@pytest.mark.parametrize("change", MENDED)
def test_a_real_fix_is_fixed(user, change):
    result = after(user, MENDED[change])
    assert (ids(result["fixed"]), result["findings"]) == ([user.id], [])


@pytest.mark.parametrize("change", NOT_MENDED)
def test_an_input_that_merely_stops_arriving_fixes_nothing(user, change):
    result = after(user, NOT_MENDED[change])
    assert (ids(result["findings"]), result["fixed"]) == ([user.id], [])
    assert "no longer reaches" in result["findings"][0]["caveat"]


def test_a_new_input_revives_an_unreached_finding_under_its_new_name(user):
    (waiting,) = after(user, NEW_FORMAT | {"set_title": "put_title"})["findings"]
    assert (waiting["function"], waiting["unreached"]) == ("put_title", True)
    (verdict,) = user.probe("b:1 and a long title", options=["--confirm"], status=1)
    (finding,) = user.json("ousast", "findings")["findings"]
    assert (verdict["signature"], finding["id"]) == (user.id, user.id)
    assert (finding["function"], finding["unreached"]) == ("put_title", False)


def test_a_renamed_function_in_a_renamed_file_keeps_its_id_and_its_dismissal(user):
    user.run("ousast", "dismiss", user.id, "--why", "Titles are short.")
    (user.folder / "tree/main.c").unlink()
    moved = {name.replace("main.c", "notes.c"): text for name, text in TREE.items()}
    result = after(user, {"set_title": "put_title"}, moved)
    assert (result["findings"], result["fixed"]) == ([], [])
    assert [(one["id"], one["function"], one["file"]) for one in result["dismissed"]] == [
        (user.id, "put_title", "notes.c")
    ]


def test_a_second_bug_under_the_former_name_is_a_second_finding(user):
    after(user, {"set_title": "put_title"})
    copy = TREE["main.c"].partition("static void set_title")[2].partition("/*")[0]
    both = {
        "set_title": "put_title",
        "static int parse": f"static void set_title{copy}static int parse",
        OPEN: f"{OPEN}\n    if (text[size - 1] == '!') set_title(&note, text, size);",
    }
    after(user, both)
    (verdict,) = user.probe("a:1 and a long title!", options=["--confirm"], status=1)
    functions = {one["id"]: one["function"] for one in user.json("ousast", "findings")["findings"]}
    assert functions == {user.id: "put_title", verdict["signature"]: "set_title"}


@pytest.mark.parametrize(
    ("edits", "section"),
    [(NEW_FORMAT, "findings"), ({"set_title": "put_title"}, "findings"), (MENDED["more room"], "fixed")],
)
def test_a_finding_of_the_first_release_is_judged_by_its_report(user, edits, section):
    as_released(user)
    result = after(user, edits)
    assert (ids(result[section]), ids(result["findings"] + result["fixed"])) == ([user.id], [user.id])


def test_a_dismissal_of_the_first_release_stands(user):
    user.run("ousast", "dismiss", user.id, "--why", "Titles are short.")
    as_released(user)
    result = after(user, {"These lines": "The lines"})
    assert (ids(result["dismissed"]), result["findings"]) == ([user.id], [])
