import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from ousast.fix.checks import Refuted
from ousast.fix.gate_compiles import untouched
from ousast.fix.gate_tests import Suite
from ousast.fix.patch import FileChange
from ousast.runners.native.build.manifest import Build, CompileUnit
from ousast.sandbox.local import Sandbox
from ousast.settings.target import load_settings
from ousast.workspace import find_target

GUARD = "size < 2 ||"
RIGHT = "size < 2 || size - 1 > sizeof name ||"
TEST = 'test = "cc tag.c tests/one.c && ./a.out"'


@pytest.fixture
def check(owner, found):
    def run(patch, status):
        return owner.json("ousast", "fix", found.id, "--check", owner.testcase(patch), status=status)["checks"]

    return run


def failure(checks):
    (failed,) = (one for one in checks if one["outcome"] == "failed")
    assert {one["outcome"] for one in checks[checks.index(failed) + 1 :]} <= {"not run"}
    return f"{failed['gate']}: {failed['detail']}"


def test_a_right_fix_passes_every_gate_and_changes_nothing(owner, found, check, diff):
    before = (found.source / "tag.c").read_bytes(), owner.json("ousast", "findings")
    with owner.settings(TEST):
        assert [one["outcome"] for one in check(diff(GUARD, RIGHT), 0)] == ["passed"] * 6
    assert ((found.source / "tag.c").read_bytes(), owner.json("ousast", "findings")) == before
    assert not owner.ledger()
    assert not list(owner.workspace.glob("output/*/jobs/*"))


@pytest.mark.parametrize(
    ("other", "changed", "kept"),
    [
        ("/* See a.c. */", "a.c", ["tree/b.c"]),
        ('#include "../src/a.c"', "a.c", []),
        ('#define PART \\\n  "a.c"\n#include PART', "a.c", []),
        ('\ufeff#include "a.c"', "a.c", []),
        ('/* Part one. */ #include "a.c"', "a.c", []),
        ("", "a.h", []),
    ],
)
@pytest.mark.parametrize("holder", ["tree/b.c", "tree/parts.def"])
def test_only_objects_that_a_patch_cannot_change_are_kept(user, other, changed, kept, holder):
    user.tree({"tree/a.c": "", "tree/a.h": "", "tree/Makefile": "# a.c\na.o: a.c", holder: other.encode()}, "build")
    build = Build(user.folder / "build", SimpleNamespace(library=(CompileUnit("tree/a.c"), CompileUnit("tree/b.c"))))
    assert [unit.file for unit in untouched(build, {changed: FileChange(b"", b"int x;")})] == kept


def test_a_patch_that_special_cases_the_reproducer_has_a_variant(check, diff):
    checks = check(diff(GUARD, f"{GUARD} size == 10 ||"), 1)
    assert failure(checks).startswith("variants: ")
    assert (checks[4]["outcome"], checks[4]["detail"][:8]) == ("not run", "No tests")


def test_a_variant_counts_although_the_faulty_statement_was_edited_since_it_was_filed(owner, found, check, diff):
    text = (found.source / "tag.c").read_text().replace("name", "label")
    source = shutil.copytree(found.source, owner.folder / "edited")
    (source / "tag.c").write_text(text)
    (owner.workspace / "output/tree/source").write_text(str(source))
    assert failure(check(diff(GUARD, f"{GUARD} size == 10 ||", text=text), 1)).startswith("variants: ")


def test_a_patch_that_rejects_all_input_changes_behaviour(check, diff):
    assert failure(check(diff(GUARD, "size + 1 ||"), 1)).startswith("behaviour: ")


def test_a_patch_that_changes_only_a_return_value_changes_behaviour(check, diff):
    old = "memcpy(name, data + 1, size - 1);\n    return"
    assert "another result" in failure(check(diff(old, f"if (size > 9) return -1;\n    {old} 1 +"), 1))


def test_a_patch_cannot_bend_the_test_that_it_breaks(owner, found, check, diff):
    text = (found.source / "tag.c").read_text()
    wrong = diff(text, text.replace(GUARD, RIGHT).replace("? 2", "? 2 : name[at] == 'z' ? 2"))
    bent = diff("!= 3", "!= 4", "tests/one.c", (found.source / "tests/one.c").read_text())
    with owner.settings(TEST):
        assert failure(check(wrong + bent, 1)).startswith("tests: ")


def test_a_test_program_that_the_tree_holds_is_built_again(user):
    old, new = ({"a.c": f"int main(void) {{ return {status}; }}\n"} for status in (0, 1))
    built = {"Makefile": "check: a.test\n\tsh a.test\na.test: a.c\n\tgrep -o 'return .' a.c | sed s/return/exit/ >$@\n"}
    before, after = (
        user.tree(built | code | {"a.test": "exit 0\n"}, name) for name, code in (("old", old), ("new", new))
    )
    suite = Suite(before, load_settings(find_target(str(before), user.workspace)), None, Sandbox(user.folder / "jobs"))
    with pytest.raises(Refuted):
        suite.compare(after, ["a.c"])


def test_a_patch_that_only_hides_the_bug_fails(found, check, diff):
    blind = diff("int tag_parse", '__attribute__((no_sanitize("address"))) int tag_parse')
    assert "sanitizer" in failure(check(blind, 1))
    flags = "--- /dev/null\n+++ b/Makefile\n@@ -0,0 +1 @@\n+CFLAGS = -Dmemcpy=strncpy\n"
    assert "no code of the product" in failure(check(flags, 1))


def test_a_python_fix_may_raise_and_the_gates_that_do_not_apply_say_so(user, diff):
    text = 'import os\n\n\ndef greet(name):\n    os.system("echo " + name)\n'
    test = "import unittest, hello\nclass T(unittest.TestCase):\n    def test_it(self): hello.greet('a')\n"
    source = user.tree({"hello.py": text, "test_hello.py": test, "pyproject.toml": ""})
    options = ("--target", source, "--confirm")
    (crash,) = user.probe("import hello\nhello.greet('a; ousastmarker')", options=options, status=1)

    def check(line, status):
        patch = user.testcase(diff("    os.system", f"    {line}\n    os.system", "hello.py", text))
        return user.json("ousast", "fix", crash["signature"], "--check", patch, status=status)["checks"]

    outcomes = [one["outcome"] for one in check("if not name.isalnum(): raise ValueError(name)", 0)]
    assert outcomes == ["passed", "passed", "passed", "not run", "passed", "not run"]
    assert failure(check("if", 1)).startswith("compiles: ")
    assert failure(check('"""Never pass untrusted input."""', 1)).startswith("reproducer: ")


def test_a_fix_for_a_proven_lead_runs_its_proof_and_may_not_forget_an_import(user, diff):
    text = 'import os\n\n\ndef greet(name):\n    os.system("echo " + name)\n'
    source = user.tree({"hello.py": text})
    user.run("audit", "--target", source, "--wall", "60s")
    with closing(sqlite3.connect(user.workspace / "output/tree/board.db")) as board:
        ((lead,),) = board.execute("SELECT id FROM leads WHERE standing = 'proven'")
    patch = user.testcase(diff("+ name", "+ shlex.quote(name)", "hello.py", text))
    assert "NameError" in failure(user.json("ousast", "fix", lead, "--check", patch, status=1)["checks"])


def test_a_patch_for_a_python_lead_beside_c_is_parsed_as_python(owner, found, diff):
    text = 'import os\n\n\ndef greet(name):\n    os.system("echo " + name)\n'
    shutil.copytree(found.source, owner.folder / "mixed")
    source = owner.tree({"hello.py": text}, "mixed")
    run = owner.tree({"run.toml": "[tasks.facts]\n[tasks.candidates]\n"}, "runs") / "run.toml"
    (lead,) = owner.json("plane", "run", run, "--target", source)["leads"]
    patch = owner.testcase(diff("+ name", "+", "hello.py", text))
    checks = owner.json("ousast", "fix", lead["id"], "--check", patch, "--target", source, status=1)["checks"]
    assert "does not parse" in failure(checks)


def test_a_patch_that_leaves_reached_code_idle_changes_behaviour(found, check, diff):
    text = (found.source / "tag.c").read_text()
    mimic = text.replace(GUARD, RIGHT).replace("weigh(name, size - 1)", "name[0] == 'x' ? 4 : 2")
    assert "reaches weigh" in failure(check(diff(text, mimic), 1))


def test_a_lead_has_no_reproducer_and_the_checks_say_so(user, diff):
    text = '<?php\nfunction ping() {\n    system("ping " . $_GET["host"]);\n}\nping();\n'
    user.run("audit", "--target", user.tree({"ping.php": text}), "--wall", "5s")
    (lead,) = user.json("ousast", "findings")["leads"]
    patch = user.testcase(diff('$_GET["host"]', 'escapeshellarg($_GET["host"])', "ping.php", text))
    said = user.run("ousast", "fix", lead["id"], "--check", patch).stdout
    assert "Not checked: compiles, reproducer, behaviour, tests, variants." in said
