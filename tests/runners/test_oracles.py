"""Each testcase goes through `probe`, and is held to a verdict or to the reason why it proves nothing."""

import json
import shutil
import subprocess
import sys

import pytest

from ousast.runners.oracles.launcher import OracleReport, read_oracle_report
from ousast.runners.testcases.language import language_class
from ousast.weaknesses import RejectReason

PYTHON = """\
import ast, os, pickle, shlex, sqlite3, subprocess
from pathlib import Path
from urllib.request import urlopen

quote = shlex.quote


def greet(name):
    try:
        os.system("touch ran; echo " + name)
    except BaseException:
        pass

def greet_quoted(name):
    subprocess.run("echo " + quote(name), shell=True)

def _greet(name):
    os.system("echo " + name)

def each(action, text):
    action("echo " + text)

def launch(line):
    os.system(line)

def as_admin(command):
    os.system("nice " + command)

def find(query):
    sqlite3.connect(":memory:").cursor().execute(f"SELECT '{query}'")

def count(query):
    sqlite3.connect(":memory:").execute(f"SELECT count(*) FROM ({query})")

def read(name):
    return (Path("/srv/pages") / name).resolve().read_text()

def read_if_there(name):
    return os.path.isfile("/srv/" + name) and open("/srv/" + name)

def read_below(top, part):
    return open(os.path.join(top, part))

def read_named(top, name):
    return open(os.path.join(top, name))

def read_any(name):
    return Path(name).resolve().read_text()

def number(text):
    try:
        return ast.literal_eval(f"({text})")
    except ValueError:
        return None

def restore(saved):
    "Only for trusted data."
    return pickle.loads(saved)

def status(page):
    urlopen("http://" + page + ".status.invalid/")

def visit(page):
    urlopen(page)
"""
NODE = """\
const { exec, execSync, spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

exports.quote = (text) => `'${text.replaceAll("'", "'\\\\''")}'`;
exports.greet = async (name) => { await null; try { exec(`echo "${name}"`); } catch {} };
exports.greetQuoted = (name) => execSync(`echo ${exports.quote(name)}`);
exports.greetInShell = (name) => spawnSync("echo", [name], { shell: true });
exports._greet = (name) => execSync(`echo ${name}`);
exports.each = (action, text) => action(`echo ${text}`);
exports.launch = (line) => execSync(line);
exports.withOptions = (options) => execSync(`nice ${options.command}`);
exports.confined = (name) => fs.readFile(path.join("/srv", path.join("/", name)), () => {});
exports.page = (name) => fs.promises.readFile(path.resolve("/srv/pages", name));
exports.pageIfThere = (name) => fs.existsSync(`/srv/${name}`) && fs.readFileSync(`/srv/${name}`);
exports.sum = (text) => eval(text);
exports.status = (page) => fetch(`http://${page}.status.invalid/`);
exports.put = (object, outer, inner) => { object[outer][inner] = 1; };
"""
OWN, PRIVATE, JOB = RejectReason.TESTCASE, RejectReason.PRIVATE, RejectReason.STATED_JOB
PYTHON_CASES = {
    "lib.greet('x; ousastmarker')": "command-injection",
    "lib.greet_quoted('x; ousastmarker')": "clean",
    "lib._greet('x; ousastmarker')": OWN,
    "import os; os.system('echo; ousastmarker')": OWN,
    "from os import system as act; lib.each(act, 'x; ousastmarker')": OWN,
    "lib.each(lib.os.system, 'x; ousastmarker')": OWN,
    "same = lib; same.quote = str; lib.greet_quoted('x; ousastmarker')": OWN,
    "lib.launch('echo; ousastmarker')": JOB,
    "lib.as_admin('echo; ousastmarker')": JOB,
    'lib.find("\' OR ousastmarker(0) --")': "sql-injection",
    "lib.find('1 OR ousastmarker(0)')": "clean",
    "lib.count('SELECT ousastmarker(0)')": JOB,
    "lib.read('../ousastmarker')": "path-traversal",
    "lib.read_if_there('../../../ousastmarker')": "path-traversal",
    "lib.read_below('/srv', '../../../ousastmarker')": JOB,
    "lib.read_named('/srv', '../../../ousastmarker')": "path-traversal",
    "lib.read_any('../../../ousastmarker')": JOB,
    "lib.number('ousastmarker(0)')": "clean",
    "lib.restore(b'cousastmarker\\nousastmarker\\n.')": JOB,
    "lib.status('ousastmarker.invalid/#')": "server-side-request-forgery",
    "lib.visit('http://ousastmarker.invalid/')": JOB,
    "try: open('report.json', 'w').write('{}')\nexcept PermissionError: pass": "clean",
}
NODE_CASES = {
    "lib.greet('$(ousastmarker)')": "command-injection",
    "lib.greet('x; ousastmarker')": "clean",
    "lib.greetQuoted(`x'; ousastmarker '`)": "clean",
    "import { greetInShell as greet } from 'lib';\ngreet('x | ousastmarker')": "command-injection",
    "lib._greet('x; ousastmarker')": PRIVATE,
    "lib.each(require('child_process').execSync, 'x; ousastmarker')": OWN,
    "lib.quote = String; lib.greetQuoted('x; ousastmarker')": OWN,
    "lib.launch('echo; ousastmarker')": JOB,
    "lib.withOptions({ command: 'echo; ousastmarker' })": JOB,
    "await ousast.request(() => lib.launch('echo; ousastmarker'), 'GET', '/')": JOB,
    "lib.confined('../../../ousastmarker')": "clean",
    "lib.page('../../../ousastmarker')": "path-traversal",
    "lib.pageIfThere('../../../ousastmarker')": "path-traversal",
    "lib.sum('1 + ousastmarker(0)')": JOB,
    "lib.status('ousastmarker.invalid/#')": "server-side-request-forgery",
    "lib.put({}, '__proto__', 'ousastmarker')": "prototype-pollution",
    "lib.put({ own: {} }, 'own', 'ousastmarker')": "clean",
    "lib.put({ own: Object.prototype }, 'own', 'ousastmarker')": OWN,
}
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed.")


def judged(user, files, opening, cases):
    testcases = [opening + case for case in cases]
    verdicts = user.probe(*testcases, options=("--target", user.tree(files)), status=1)
    return {case: one["reason"] or one["kind"] or one["verdict"] for case, one in zip(cases, verdicts, strict=True)}


def test_python(user):
    assert judged(user, {"lib.py": PYTHON}, "import lib\n", PYTHON_CASES) == PYTHON_CASES


def test_a_template_of_makos_is_judged_by_its_text(user):
    # Like Mako, it makes a function in which each name of the template is a local variable.
    mako = """\
class Template:
    def __init__(self, text):
        call = text.partition("${")[2].rstrip("}")
        exec(f"def render(context):\\n    {call[:-3]} = context\\n    return {call}", {})
"""
    lib = "from mako import Template\ndef greet(name):\n    Template('Hi ' + name)\n"
    lib += "def show(text):\n    Template(text)\n"
    cases = {"lib.greet('${ousastmarker(0)}')": "template-injection", "lib.show('${ousastmarker(0)}')": JOB}
    assert judged(user, {"lib.py": lib, "mako.py": mako}, "import lib\n", cases) == cases


@needs_node
def test_node(user):
    files = {"index.js": NODE, "package.json": '{"name": "lib"}'}
    assert judged(user, files, "const lib = require('lib');\n", NODE_CASES) == NODE_CASES


SHELL = {
    "a && M": True,
    "a\nM": True,
    'a "$(M)"': True,
    'a "`b; M`"': True,
    "(a; if b; then M; fi)": True,
    "a '$(M)'": False,
    "a \\; M": False,
    'a "\\$(M)"': False,
    'a "b\\"; M"': False,
    "a $(b) M": False,
    "a # ; M": False,
    "a 2>&1 M": False,
    "a <<'END'\nM\nEND\n": False,
    "a $'b\\'; M'": False,
    "a; Mish": False,
}
SQL = {
    "select a order by X": True,
    "/* why */ select '' or X --'": True,
    "select ''' or X --'": False,
    "select '\\' or X --'": False,
    'select "a"" or X"': False,
    "select 1 /* X */ -- X": False,
    "select $tag$ X $tag$": False,
    "select a order by ousastmarker": False,
    "user:' or X": False,
}
READERS = {
    "python": "import json, sys; from ousast_launcher.reading import changes_meaning as changes\n"
    "print(json.dumps([changes(kind, text, []) for kind, text in json.load(sys.stdin)]))",
    "node": "const { changesMeaning } = require('./ousast_launcher/reading.cjs');"
    "const asked = JSON.parse(fs.readFileSync(0));"
    "console.log(JSON.stringify(asked.map(([kind, text]) => changesMeaning(kind, text, []))));",
}


@pytest.mark.parametrize(
    ("language", "command"),
    [("python", [sys.executable, "-c"]), pytest.param("node", ["node", "-e"], marks=needs_node)],
)
def test_both_launchers_read_shell_and_sql_alike(user, language, command):
    asked = [("command-injection", script.replace("M", "ousastmarker")) for script in SHELL]
    asked += [("sql-injection", statement.replace("X", "ousastmarker(0)")) for statement in SQL]
    folder = user.tree(language_class(language).oracle.launcher(command[0], "launch").files)
    said = subprocess.check_output([*command, READERS[language]], input=json.dumps(asked).encode(), cwd=folder)
    assert dict(zip(SHELL | SQL, json.loads(said), strict=True)) == SHELL | SQL


@pytest.mark.parametrize("hit", [1, {}, {"kind": "other", "frames": [], "detail": ""}, {"frames": [[1]]}])
def test_a_report_of_another_shape_is_none(hit):
    assert read_oracle_report(json.dumps({"hit": hit, "reached": None}).encode()) == OracleReport(None, None)
