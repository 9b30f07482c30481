import json
import re
import subprocess

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer
from ousast.runs.run import Run
from ousast.workspace import Workspace

WALL = "6s"
HEADER = """\
#include <stddef.h>
#define LONGEST_NAME {}
int parse(const unsigned char *data, size_t size);
"""
PARSER = """\
#include "parse.h"
#include <string.h>
static int old_bug(const unsigned char *data, size_t size) {
    char tag[4];
    memcpy(tag, data, size);
    return tag[0];
}
static int copy_name(const unsigned char *data, size_t size) {
    char name[16];
    memcpy(name, data, size);
    return name[0];
}
int parse(const unsigned char *data, size_t size) {
    if (size < 2 || size > LONGEST_NAME) return -1;
    if (data[0] == 'T') return old_bug(data, size);
    return copy_name(data, size);
}
int tally(int *state) {
    return state[0] + 1;
}
"""
VIEW = 'import os\n{}\n\ndef ping(host):\n    return os.system("ping " + host)\n'
PHP = '<?php\nfunction list_files() { system("ls " . $_GET["folder"]); }\n'


def commit(tree):
    for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "Change"]):
        subprocess.run(["git", *words], cwd=tree, check=True, capture_output=True)
    return tree


def last_line(result):
    return result.stderr.splitlines()[-1]


def test_a_change_answers_for_new_bugs_wherever_they_lie_and_for_no_old_ones(user):
    tree = commit(user.tree({"parse.h": HEADER.format(16), "parse.c": PARSER}))
    user.tree({"parse.h": HEADER.format(64)})
    _, new = user.probe("T" * 8, "N" * 40, options=["--target", tree, "--confirm"], status=1)
    gate = ("audit", "--since", "HEAD", "--fail-on", "high", "--json")
    for wall in (WALL, "3s"):  # The second run knows the finding, and must not let it pass for that.
        done = user.run(*gate, "--wall", wall, status=1)
        assert json.loads(done.stdout)["new_with_change"] == [new["signature"]]
        assert last_line(done).endswith("or above: 1. Older than the change, and not counted: 1.")


def test_a_changed_function_that_never_ran_fails_with_advice_that_mends_it(user):
    tree = commit(user.tree({"parse.h": HEADER.format(4), "parse.c": PARSER}))
    user.tree({"parse.c": PARSER.replace("+ 1", "+ 2").replace("char name[16];", "char name[16]; /* A remark. */")})
    gate = ("audit", "--target", tree, "--since", "HEAD", "--fail-on", "low", "--wall", WALL)
    verdict = last_line(user.run(*gate, status=3))
    assert "Changed, and never ran: parse.c:tally." in verdict
    with user.settings(re.search("put `(.*)`", verdict)[1]):
        user.run(*gate)


def test_a_change_that_breaks_another_file_is_a_gap_and_an_old_breakage_is_none(user):
    broken = "#include <absent.h>\nint old(void) {\n    return 1;\n}\n"
    other = '#include "limits_here.h"\nint other(void) {\n    return 1;\n}\n'
    files = {"parse.h": HEADER.format(4), "parse.c": PARSER, "old.c": broken, "other.c": other, "limits_here.h": ""}
    tree = commit(user.tree(files))
    user.tree({"limits_here.h": "#include <missing.h>\n", "old.c": f"/* A remark. */\n{broken}"})
    gate = ("audit", "--target", tree, "--since", "HEAD", "--fail-on", "low", "--wall", WALL)
    assert user.json(*gate, status=3)["unexamined"] == ["other.c did not build: 'missing.h' file not found."]


def test_a_new_way_to_an_old_bug_counts(user):
    source = PARSER.replace("    return copy_name(", "    if (size > 4) return -2;\n    return old_bug(")
    tree = commit(user.tree({"parse.h": HEADER.format(64), "parse.c": source}))
    user.tree({"parse.c": source.replace("    if (size > 4) return -2;\n", "")})
    (old,) = user.probe("T" * 8, options=["--target", tree, "--confirm"], status=1)
    result = user.json("audit", "--since", "HEAD", "--fail-on", "high", "--wall", WALL, status=1)
    assert result["new_with_change"] == [old["signature"]]


def test_a_changed_constant_brings_in_the_leads_that_use_it(user):
    view = VIEW.format("import absent_package, rules").replace("    return", "    assert rules.CHECKED\n    return")
    tree = commit(user.tree({"view.py": view, "rules.py": "CHECKED = 1\n"}))
    gate = ("audit", "--target", tree, "--since", "HEAD", "--fail-on", "high")
    user.tree({"rules.py": "# A remark.\nCHECKED = 1\n"})
    user.run(*gate)
    user.tree({"rules.py": "CHECKED = 2\n"})
    assert "view.py:ping never ran" in last_line(user.run(*gate, status=3))


@pytest.mark.parametrize(
    ("path", "text", "gap"),
    [
        ("bin/serve", "#!/usr/bin/env python3\n", "bin/serve was not read: it is a script without a file ending."),
        (
            "torn.py",
            "def f(name:\n    x = [1,\n    g(name)\ndef h():\n    pass\n",
            "torn.py was not read: it was parsed",
        ),
        ("App.swift", "print(1)\n" * 50, "Most of the code is in languages that ousast cannot read: App.swift."),
    ],
)
def test_code_that_cannot_be_traced_does_not_pass(user, path, text, gap):
    tree = user.tree({path: text, "add.py": "def add(a, b):\n    return a + b\n"})
    assert gap in last_line(user.run("audit", "--target", tree, "--fail-on", "low", status=3))


def test_denials_of_service_fail_only_the_gate_that_names_them(user):
    source = "#include <stddef.h>\nint parse(const unsigned char *data, size_t size) {\n"
    source += "    int *missing = NULL;\n    return size > 1 && data[1] == 'Z' ? *missing : 0;\n}\n"
    tree = user.tree({"parse.h": HEADER.format(4), "parse.c": source})
    user.probe("ZZ", options=["--target", tree])
    user.run("audit", "--wall", WALL, "--fail-on", "low")
    assert last_line(user.run("audit", "--wall", "2s", "--fail-on", "dos", status=1)).endswith("denials of service: 1.")


def test_a_lead_that_never_ran_is_a_gap_and_one_that_cannot_be_run_is_said_to_be_traced(user):
    tree = user.tree({"view.py": VIEW.format("import absent_package"), "files.php": PHP})
    done = user.run("audit", "--target", tree, "--fail-on", "high", "--json", status=3)
    leads = {lead["function"]: lead for lead in json.loads(done.stdout)["leads"]}
    assert (leads["ping"]["execution"], leads["list_files"]["execution"]) == ("never ran", "traced, not run")
    assert "absent_package" in last_line(done)
    user.run("audit")
    with user.settings('exclude = ["view.py"]'):
        assert "The php code was traced, and not run." in last_line(user.run("audit", "--fail-on", "high"))


def test_a_tree_whose_code_cannot_be_read_is_no_success(user):
    done = user.run("audit", "--target", user.tree({"view.py": VIEW.format("").encode("utf-16")}), status=3)
    assert last_line(done).startswith("Nothing was examined: no product code could be read. view.py was not read")


def test_a_model_that_only_chats_fails_the_audit(user):
    with ScriptedProvider(lambda request: "All is well.") as provider:
        done = user.run(*user.hire(provider), "--target", user.tree({"files.php": PHP}), status=3)
    assert "never gave a usable answer: its replies did not do what was asked" in last_line(done)


def test_leads_that_a_model_leaves_undecided_do_not_pass(user):
    with ScriptedProvider(ScriptedReviewer(lambda shown: "unsure")) as provider:
        audit = (*user.hire(provider), "--target", user.tree({"files.php": PHP}))
        assert "left undecided: 1." in last_line(user.run(*audit, "--fail-on", "high", status=3))


def test_neither_a_replay_nor_a_later_run_costs_the_page_of_an_earlier_one(user):
    page = user.workspace / "output/tree/report.html"
    with ScriptedProvider(ScriptedReviewer(lambda shown: "bug")) as provider:
        night = user.json(*user.hire(provider), "--target", user.tree({"files.php": PHP}))["run"]
        kept = page.read_text()
        user.run(*user.hire(provider), "--replay")
    assert page.read_text() == kept
    assert f"Run {night} ended" in user.run("ousast", "report").stdout
    user.run("audit", "--target", user.tree({"other.php": PHP}, "other"))
    user.run("audit", "--target", "tree")
    assert night not in page.read_text()
    assert user.run("ousast", "report", "--run", night).stdout == kept
    assert "not of `other`" in user.run("ousast", "report", "--run", night, "--target", "other", status=2).stderr


@pytest.mark.parametrize(("code", "keeps_its_clock"), [("as it was", True), ("edited", False)])
def test_a_run_resumed_on_edited_code_gets_a_fresh_clock(tmp_path, code, keeps_its_clock):
    with Run(Workspace(tmp_path), "audit", "as it was") as first:
        pass
    with Run(Workspace(tmp_path), "audit", code) as second:
        assert (second.id, second.elapsed_before > 0) == (first.id, keeps_its_clock)
