import json
import re
import venv

import pytest

from ousast.runners.go.language import Go
from ousast.runners.node.language import dependencies
from ousast.runners.python.dependencies import requirements
from ousast.runners.testcases.language import language_named
from ousast.sandbox.job import Limits
from ousast.settings.target import load_settings
from ousast.workspace.lookup import find_target

SHOP = '''\
import json

def field(text):
    return text.split(":")[1]

def check(text):
    raise IndexError("list index out of range")

def first(text):
    """Raises IndexError if it is empty."""
    return text[0]

def at(items, index):
    return items[index]

def load(text):
    return json.loads(text)

def each(function):
    return function()

def _inner(text):
    return text[5]
'''
OWN_DOING, ON_PURPOSE = "the testcase's own doing", "raised on purpose"


def outcomes(said):
    return [(one["verdict"], one["reason"] or one["kind"]) for one in said]


def test_only_an_accident_in_the_targets_own_python_is_a_finding(user):
    tree = user.tree({"shop/__init__.py": SHOP, ".env": "KEY=1"})
    expected = {
        "shop.field('a')": ("crash", "index-out-of-range"),
        "shop.check('a')": ("rejected", ON_PURPOSE),
        "shop.first('')": ("rejected", ON_PURPOSE),
        "shop.field(3)": ("rejected", OWN_DOING),
        "shop.at([], 2)": ("rejected", OWN_DOING),
        "shop.each(lambda: [][0])": ("rejected", OWN_DOING),
        "shop._inner('')": ("rejected", OWN_DOING),
        "shop.load('{')": ("rejected", "uncaught exception"),
        "assert not os.path.exists('tree/.env') and not os.access('tree', os.W_OK)": ("clean", None),
    }
    said = user.probe(
        *(f"import os, shop; {one}" for one in expected), options=("--target", tree, "--confirm"), status=1
    )
    assert outcomes(said) == list(expected.values())
    assert user.probe("import os, shop; shop.field('a')", status=1)[0]["repeat"]
    assert "ousast install" in user.probe("import absent", status=3)[0]["reason"]
    assert user.reproduce(said[0]["bundle"], tree).returncode == 1
    user.tree({"shop/__init__.py": "def field(text):\n    raise ValueError('no colon')\n"})
    assert user.reproduce(said[0]["bundle"], tree).returncode == 0


def test_a_bundle_shows_no_secret_to_its_testcase(user):
    tree = user.tree({"shop.py": SHOP, "config/.ENV.local": "KEY=1"})
    testcase = "import os, shop\nos.path.exists('tree/config/.ENV.local') or shop.field('a')"
    (found,) = user.probe(testcase, options=("--target", tree, "--confirm"), status=1)
    assert user.reproduce(found["bundle"], tree).returncode == 1
    assert (tree / "config/.ENV.local").exists()


def test_a_bounds_hint_in_go_is_deliberate():
    assert re.search(Go.rules.deliberate, "_ = b[7] // early check")
    assert not re.search(Go.rules.deliberate, "first, _ = b[7], b[0]")


def test_python_imports_from_the_named_virtual_environment(user):
    venv.create(environment := user.folder / "environment", symlinks=True)
    (next(environment.glob("lib/*/site-packages")) / "extra.py").write_text("def cut(text):\n    return text[3]\n")
    user.json("ousast", "findings", "--target", user.tree({"shop.py": "import extra\ndef f():\n    extra.cut('')\n"}))
    with user.settings(f'[runner]\nenvironment = "{environment}"'):
        assert outcomes(user.probe("import shop; shop.f()")) == [("rejected", "in a dependency")]


def test_node_is_asked_for_by_name_and_sees_the_named_modules(user):
    code = "exports.size = (text) => Buffer.from(text).readUInt32BE(require('skip'));\n"
    code += "exports.no = () => {\n  throw new Error('no');\n};\n"
    tree = user.tree({"index.js": code, "a.py": "", "b.py": "", "setup.py": ""})
    options = ("--target", tree, "--harness", "node")
    assert user.probe("require('./tree').size('a')", options=options, status=3)[0]["verdict"] == "error"
    modules = user.tree({"skip/index.js": "module.exports = 0;"}, "node_modules")
    with user.settings(f'[runner]\nenvironment = "{modules}"'):
        calls = (f"require('./tree').{one}" for one in ("size('a')", "size('abcd')", "no()"))
        said = user.probe(*calls, options=options, status=1)
    assert outcomes(said) == [("crash", "index-out-of-range"), ("clean", None), ("rejected", ON_PURPOSE)]


def test_java_blames_the_testcase_for_a_null_that_it_passed_and_a_trace_that_it_printed(user):
    code = "package shop;\npublic class Sku {\n  public static String group(String sku) {\n"
    tree = user.tree({"src/main/java/shop/Sku.java": code + "    return sku.substring(0, 3);\n  }\n}\n"})
    program = "public class Testcase {{ public static void main(String[] a) {{ shop.Sku.group({}); }} }}"
    trace = r"Exception in thread \"main\" ArithmeticException: / by zero\n\tat shop.Sku.group(Sku.java:4)"
    arguments = ('"a"', "null", f'"abc"); System.err.println("{trace}"); System.exit(1')
    said = user.probe(*map(program.format, arguments), options=("--target", tree), status=1)
    assert outcomes(said) == [("crash", "index-out-of-range"), ("rejected", OWN_DOING), ("rejected", OWN_DOING)]
    assert "did not follow" in said[2]["detail"]
    assert (said[0]["function"], said[0]["file"], said[0]["line"]) == ("Sku.group", "src/main/java/shop/Sku.java", 4)


def test_a_command_and_a_pattern_make_a_runner_for_any_language(user):
    tree = user.tree({"read.in": 'grep -q "$WORD" "$1" && echo "read.in:1: FATAL 17" >&2\nexit 2\n'})
    user.json("ousast", "findings", "--target", tree)
    table = (
        '[runner]\nbuild = "cp read.in read.sh"\ncommand = "sh read.sh {}"\nenv = { WORD = "zz" }\ncrash = ["FATAL"]'
    )
    with user.settings(table):
        crash, clean = user.probe("a buzzer", "calm", options=["--confirm"], status=1)
    assert (crash["kind"], crash["file"], clean["verdict"]) == ("declared-crash", "read.in", "clean")
    assert user.reproduce(crash["bundle"], tree).returncode == 1
    user.tree({"read.in": "exit 2\n"})
    assert user.reproduce(crash["bundle"], tree).returncode == 0
    for line in (
        'crash = ["("]',
        'crash = [".*"]',
        'language = "cobol"',
        'environment = "absent"',
        'env = { "A;" = "" }',
    ):
        with user.settings(f"[runner]\n{line}"):
            assert "`runner." in user.run("probe", user.testcase("a"), status=2).stderr


def test_c_stays_the_target_among_more_files_of_python(user):
    driver = "int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return size == 3 && data[size]; }\n"
    tree = user.tree({"fuzz.c": driver, "lib.c": "int one(void) { return 1; }\n", "setup.py": ""})
    user.tree({f"bindings/{name}.py": "" for name in "abc"})
    assert outcomes(user.probe("abc", options=("--target", tree), status=1)) == [("crash", "heap-buffer-overflow")]
    script = user.tree({"case.py": "0+1"}, "scripts") / "case.py"
    assert user.json("probe", script, status=1)["kind"] == "heap-buffer-overflow"
    assert user.json("probe", script, "--harness", "python")["verdict"] == "clean"


def test_c_that_lies_among_the_tests_stays_the_target_once_it_was_built(user):
    driver = "int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return size == 3 && data[size]; }\n"
    user.probe("abc", options=("--target", user.tree({"fuzz/all.c": driver})), status=1)
    user.tree({"setup.py": "", "a.py": "", "b.py": ""})
    assert user.probe("xyz", status=1)[0]["kind"] == "heap-buffer-overflow"
    with user.start("audit") as audit:
        assert any("Fuzzing 1 harness" in line for line in audit.stderr)


def test_a_memory_error_in_a_c_extension_is_a_finding(user):
    extension = """\
#include <stdlib.h>
#include <string.h>
void pad(const char *text) {
    char *copy = malloc(4);
    strcpy(copy, text);
    free(copy);
}
"""
    # It stands in for setuptools and Python's headers, which a machine may lack.
    setup = "import os\next_modules = os.system('$CC $CFLAGS -shared -fPIC pad.c -o pad.so.1')\n"
    wrapper = "import ctypes\npad = ctypes.CDLL(__file__.replace('padding.py', 'pad.so.1')).pad\n"
    tree = user.tree({"pad.c": extension, "setup.py": setup, "padding.py": wrapper})
    calls = {f"{len(text)}.py": f"import padding; padding.pad({text})" for text in (b"ok", b"too long")}
    said = user.run("probe", *sorted(user.tree(calls, "scripts").iterdir()), "--target", tree, "--json", status=1)
    clean, crash = map(json.loads, said.stdout.splitlines())
    assert (crash["kind"], crash["access"], crash["line"], clean["verdict"]) == (
        "heap-buffer-overflow",
        "WRITE",
        5,
        "clean",
    )


def test_install_takes_only_names_and_versions_from_the_tree(user):
    places = ["--index-url https://example.invalid", "-e .", "./wheel", "a @ https://example.invalid/a.whl"]
    modules = {
        "a": "^1.2",
        "b": "git+ssh://example.invalid/b",
        "c": "file:../c",
        "d": "user/d",
        "e": "e.tgz",
        "f": "..",
    }
    lines = [*places, "b[c]>=1.0; python_version < '4'  # why"]
    tree = user.tree({"requirements.txt": "\n".join(lines), "package.json": json.dumps({"dependencies": modules})})
    assert requirements(tree) == (["b[c]>=1.0; python_version < '4'"], places)
    assert dependencies(tree)[0] == {"a": "^1.2"}
    user.tree({"requirements.txt": "\n".join(places), "a.py": ""})
    said = user.run("ousast", "install", "--target", tree).stdout
    assert ("nothing to fetch" in said, said.count("passed over")) == (True, len(places))


@pytest.mark.parametrize("source", ['git = "https://example.invalid/a"', 'registry-index = "https://example.invalid"'])
def test_install_refuses_a_crate_from_a_source_that_the_tree_names(user, source):
    tree = user.tree({"Cargo.toml": f"[dependencies]\na = {{ {source} }}", "src/lib.rs": ""})
    assert "names a source of its own" in user.run("ousast", "install", "--target", tree, status=3).stdout


def test_a_job_whose_variables_hold_a_secret_is_not_sent_to_a_cluster(user):
    target = find_target(str(user.tree({"shop.py": ""})), user.workspace)

    def may_travel(setting):
        target.own_settings_file.write_text(f"[runner]\nenv = {{ {setting} }}\n")
        language = language_named("python", target, load_settings(target))
        return language.portable(language.job("true", {}, {}, Limits()), [], bool).portable is not None

    assert may_travel('MODE = "test"')
    assert not may_travel('API_TOKEN = "k3Jx9qLm27vBw4Zp"')
