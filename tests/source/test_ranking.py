import json
import os
import subprocess
import sys

import pytest

LIBRARY = {
    "lib.h": "int parse(const char *text, int size);\nint version(void);\n",
    "lib.c": """
        static int unused(int n) { return n; }
        static int careful(const char *text, int size) { if (size < 8) memcpy(kept, text, size); }
        static int careless(const char *text, int size) { memcpy(kept, text, size); }
        static handler table[] = { careful, careless };
        int parse(const char *text, int size) { return table[0](text, size); }
        int version(void) { return 1; }
    """,
    "tests/check.c": "int main(int n) { memcpy(a, b, n); version(); }",
    "vendor/z.h": "int inflate(char *in, int n) { memcpy(a, in, n); }",
    "fuzz/driver.c": "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { fuzzed(); }",
    "inner.c": "void fuzzed(void) { }",
}


def reasons(user, rule, *options):
    rows = user.json("ousast", "rank", "--top=0", *options)["functions"]
    found = {row["name"]: [reason["text"] for reason in row["reasons"] if reason["rule"] == rule] for row in rows}
    return {name: texts for name, texts in found.items() if texts}


@pytest.fixture
def git(user):
    def run(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", *identity, *words], cwd=user.folder / "tree", env=user.env, check=True)

    return run


def test_reachable_unchecked_product_code_comes_first(user):
    rows = user.json("ousast", "rank", "--target", user.tree(LIBRARY))["functions"]
    names = [row["name"] for row in rows]
    assert names[:4] == ["careless", "parse", "careful", "fuzzed"]
    assert {"inflate", "main", "unused", "version"} < set(names[4:])
    assert all(row["score"] == pytest.approx(sum(one["points"] for one in row["reasons"])) for row in rows)
    reach = reasons(user, "reach")
    assert reach["careless"] == ["1 call from parse"]
    assert reach["version"] == reach["unused"] == ["no path from an entry point was found"]
    text = user.run("ousast", "rank", "--top", "1").stdout
    assert "copy at line 4 uses `size` unchecked" in text
    assert "1 shown, 8 left off" in text
    assert "no git repository" in text
    user.run("ousast", "rank", "--top=-1", status=2)

    user.tree({"lib.h": "int version(void);"})
    assert reasons(user, "reach")["careless"] == reach["unused"]


def test_fixes_go_to_the_functions_that_they_touched(user, git):
    def commit(message, first, second, file="my café.c"):
        user.tree({file: f"int first(void)\n{{\n{first}}}\n\nint second(void)\n{{\n{second}}}\n"})
        git("add", ".")
        git("commit", "-qm", message)

    root = user.tree({"README": ""})
    git("init", "-q")
    commit("Add a security library", "a();\nb();\n", "c();\n")
    commit("Fix a heap overflow", "a();\n", "c();\n")
    commit("Tidy up", "a();\n", "d();\n")
    (title,) = (fixed := reasons(user, "fix", "--target", root))["first"]
    assert list(fixed) == ["first"]
    assert title.endswith(" Fix a heap overflow")

    commit("Check the size\n\nThis is CVE-2020-1234.", "a();\n", "e();\n")
    git("mv", "my café.c", "moved.c")
    git("commit", "-qm", "Move it")
    assert list(reasons(user, "fix")) == ["first", "second"]


def test_the_repository_runs_no_program_and_a_broken_one_is_only_a_note(user, git):
    root, mark = user.tree({"a.c": "int f() { a(); }\n", ".gitattributes": "* diff=own\n"}), user.folder / "ran"
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    user.tree({"a.c": "int f() { b(); }\n"})
    git("commit", "-qam", "Fix a double free")
    for key in ("diff.external", "diff.own.textconv", "core.fsmonitor", "core.pager"):
        git("config", key, f"touch {mark}")
    assert list(reasons(user, "fix", "--target", root, "--sandbox=none")) == ["f"]
    assert not mark.exists()

    user.tree({".git/HEAD": "nonsense"})
    assert "git failed" in user.json("ousast", "rank")["notes"][0]


def test_coverage_counts_until_the_file_changes(new_auditor, sample_audit):
    user = new_auditor()
    assert all("has never run" in text for (text,) in reasons(user, "coverage").values())
    assert reasons(user, "coverage")
    for copy in user.workspace.glob("output/*/builds/*/tree/*.c"):
        copy.write_text("\n" + copy.read_text())
    assert not reasons(user, "coverage")


def test_facts_depend_on_content_alone(user):
    padding = {f"big{n}.c": f"int big{n}(int n) {{ t[n] = 0; }} /*{' ' * 300_000}*/" for n in range(5)}
    files = LIBRARY | padding | {"local.h": "#define local static\n", "own.c": "local int own() { }", "empty.c": b"\0"}
    first = user.run("ousast", "facts", "--target", user.tree(files, "one")).stdout

    other = user.tree({"lib.c": "int old() { }", "gone.c": "int parse() { }", "own.c": files["own.c"], "empty.c": ""})
    user.run("ousast", "facts", "--target", other)
    (user.tree(files) / "gone.c").unlink()
    one_core = [
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        sys.executable,
        "-m",
        "ousast",
        "facts",
        "--target",
        other,
    ]
    assert subprocess.check_output(one_core, cwd=user.workspace, env=user.env, text=True) == first
    (parse,) = (function for function in json.loads(first)["functions"] if function["name"] == "parse")
    assert [call["callee"] for call in parse["calls"]] == ["careful", "careless"]
