import re
import shutil
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from ousast.board import open_board
from ousast.review.gathering import gather
from ousast.review.proving.prover import Prover, ProverContext
from ousast.review.tree import Tree
from ousast.runners.measured import LeadOutcome
from ousast.sandbox.local import Sandbox
from ousast.workspace import Target, Workspace

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed.")

PYTHON = '''\
import json
import os
import re


def scrubbed(name):
    """A docstring is not code."""
    name = re.sub("[^a-z]", "", name)
    # Neither is a comment.
    return os.system(
        "echo " + name
    )


def gated(line):
    if line.startswith("to all: "):
        os.system("echo " + line)


def decoded(text):
    order = json.loads(text)
    os.system("echo " + order["word"])


def lazy(name):
    import quillpen
    os.system("echo " + name)


def _orphan(name):
    def inner(): return 1
    os.system("echo " + name)


def outer(name):
    def inner(): return 1
    os.system("echo " + name.encode().hex())
'''
NODE = """\
const { execSync } = require("child_process");

function scrubbed(name) {
  const word = name.replace(/[^a-z]/g, "");
  // A comment is not code.
  return execSync("echo " + word);
}

function gated(line) {
  if (line === "to all") {
    execSync("echo " + line);
  }
}

function decoded(text) {
  const order = JSON.parse(text);
  execSync("echo " + order.word);
}

const idle = (word) => word.trim();
module.exports = { scrubbed, gated, decoded };
"""


def python_module(start, name):
    return f'import os\nimport sys\n{start}\n\n\ndef {name}(word):\n    os.system("echo " + word)\n'


def node_module(start, name):
    body = '  require("child_process").execSync("echo " + word);'
    return f"{start}\nfunction {name}(word) {{\n{body}\n}}\nexports.{name} = {name};\n"


FILES = {
    "desk.py": PYTHON,
    "lacking.py": python_module("import inkwell", "lacking"),
    "unset.py": python_module('HOME = os.environ["DESK_HOME"]', "unset"),
    "registry.py": python_module("import winreg", "registry"),
    "refusing.py": python_module('if sys.platform != "darwin":\n    raise ImportError("Not here.")', "refusing"),
    "login.py": python_module('int(os.environ["DESK_PASSWORD"])', "login"),
    "leaving.py": python_module("os._exit(0)", "leaving"),
    "desk.js": NODE,
    "lacking.js": node_module('require("blotter");', "lacking"),
    "page.js": node_module("window.title = 1;", "page"),
    "desk.rb": 'def greet(word)\n  system("echo " + word)\nend\n',
}


def prove(target, held):
    tree = Tree(target)
    tree.index.refresh()
    leads = gather(tree, [], []).leads
    sandbox = Sandbox(target.folder / "scratch")
    context = ProverContext(open_board(target), sandbox, sandbox, held, "run", threading.Event(), len)
    prover = Prover(tree, leads, context)
    assert prover.try_markers(leads)
    runs = prover.lead_runs(leads)
    return prover, {f"{lead.file} {lead.function}": runs[lead.id] for lead in leads}


@pytest.fixture(scope="module")
def proved(new_user):
    user = new_user()
    target = Target(Workspace(user.workspace), "desk", user.tree(FILES))
    user.tree({"output/desk/target.toml": '[runner]\nenv = { DESK_PASSWORD = "plum-4471-kettle" }'}, "workspace")
    with ExitStack() as held:
        prover, runs = prove(target, held)
        yield SimpleNamespace(prover=prover, runs=runs, target=target, held=held)


@pytest.mark.parametrize("lead", ["desk.py scrubbed", pytest.param("desk.js scrubbed", marks=needs_node)])
def test_a_lead_whose_line_ran_with_markers_ran_clean(proved, lead):
    assert proved.runs[lead].outcome is LeadOutcome.RAN_CLEAN


@pytest.mark.parametrize(
    ("lead", "why", "advice"),
    [
        ("desk.py gated", "gated returned without running line 17", "ousast dismiss"),
        ("desk.py decoded", "came to line 22, and one ended with json.decoder.JSONDecodeError", "--model"),
        ("desk.py lazy", "needs quillpen before line 27", "ousast install"),
        ("desk.py _orphan", "no route or public function reaches it", "ousast dismiss"),
        ("lacking.py lacking", "lacking.py does not import: it needs inkwell", "ousast install"),
        ("unset.py unset", "KeyError: 'DESK_HOME' (unset.py:3)", "`env`"),
        ("leaving.py leaving", "ends or blocks the process", "ousast dismiss"),
        pytest.param("desk.js gated", "gated returned without running line 11", "ousast dismiss", marks=needs_node),
        pytest.param("desk.js decoded", "came to line 17, and one ended with SyntaxError", "--model", marks=needs_node),
        pytest.param("lacking.js lacking", "it needs blotter", "ousast install", marks=needs_node),
    ],
)
def test_a_lead_that_never_ran_has_a_cause_and_a_remedy(proved, lead, why, advice):
    run = proved.runs[lead]
    assert run.outcome is LeadOutcome.NEVER_RAN
    assert why in run.why
    assert advice in run.advice


@needs_node
def test_other_platforms_and_languages_are_no_gap(proved):
    for lead in ("registry.py registry", "refusing.py refusing", "page.js page", "desk.rb greet"):
        assert proved.runs[lead].outcome is LeadOutcome.TRACED_ONLY, lead
    named = re.findall(r"since (\S+) does not", " ".join(proved.prover.notes))
    assert sorted(named) == ["lacking.js", "lacking.py", "login.py", "unset.py"]


def test_an_error_does_not_repeat_a_secret_of_the_settings(proved):
    why = proved.runs["login.py login"].why
    assert "ValueError" in why
    assert "kettle" not in why + "".join(proved.prover.notes)


def test_the_lines_that_ran_in_python_are_known_and_a_definition_enters_nothing(proved):
    code, reached = proved.prover.measured()["desk.py"]
    assert code == {8, 10, 11, 12, 16, 17, 21, 22, 26, 27, 31, 32, 36, 37}
    assert reached == {8, 10, 11, 12, 16, 21, 26, 37}


@needs_node
def test_the_lines_that_ran_in_node_are_known_and_a_definition_enters_nothing(proved):
    code, reached = proved.prover.measured()["desk.js"]
    assert code == {3, 4, 6, 7, *range(9, 14), *range(15, 19), 20}
    assert code - reached == {11, 12, 20}


@pytest.mark.parametrize(
    ("file", "line", "testcase"),
    [
        ("desk.py", 17, "import desk\ndesk.gated('to all: ; ousastmarker')"),
        pytest.param("desk.js", 11, "require('./desk.js').gated('to all', 'ousastmarker')", marks=needs_node),
    ],
)
def test_a_hunts_testcase_runs_a_lead_and_a_later_audit_remembers_all(user, file, line, testcase):
    source = user.tree({file: FILES[file].replace('" + line', '" + line[0]')})
    target = Target(Workspace(user.workspace), "desk", source)
    with ExitStack() as held:
        prover, runs = prove(target, held)
        assert runs[f"{file} gated"].outcome is LeadOutcome.NEVER_RAN
        prover.probe(testcase, [lead for lead in gather(prover.tree, [], []).leads if lead.function == "gated"])
        before = prover.measured()
        later, runs = prove(target, held)
        assert runs[f"{file} gated"].outcome is LeadOutcome.RAN_CLEAN
        assert later.measured() == before
    assert {line - 1, line} <= before[file].reached
