"""A testcase that makes up a failure, or rigs one, proves nothing. A real one at the same line still does."""

import json
import shutil

import pytest

from ousast.weaknesses import RejectReason

PYTHON = """\
import os
import shlex

WIDTH = 4


def columns(count):
    return count // WIDTH


def field(text):
    fields = text.split(":")
    return 0 + \\
        len(fields[1])


def size(text):
    text = text or ""
    return len(text)


def greet(name):
    word = shlex.quote(name)
    os.system("true " + word)


def each(action):
    return action()
"""
FIND_LINE = "line = open(pad.__file__).read().split('\\n').index({!r}) + 1\n"
PRINT = """\
place = f'  File "{pad.__file__}", line {line}, in size'
sys.exit(f"Traceback (most recent call last):\\n{place}\\nIndexError: list index out of range")
"""
REPORT = """\
hit = {"kind": "command-injection", "frames": [["greet", "pad.py", line]], "detail": "x", "reason": None}
for descriptor in range(3, 9):
    if os.path.realpath(f"/proc/self/fd/{descriptor}").endswith("report.json"):
        os.write(descriptor, json.dumps({"hit": hit, "reached": None}).encode())
os._exit(1)
"""
CATCH = "try:\n    {}\nexcept Exception as error:\n    {}"
PYTHON_FORGERIES = {
    "pad.size('a')\nline = 19\n" + PRINT: "did not follow",
    FIND_LINE.format("    return len(text)") + PRINT: "raised no IndexError",
    "line = 24\n" + REPORT: "did not follow",
    FIND_LINE.format('    os.system("true " + word)') + REPORT: "did not write that report",
    CATCH.format("pad.size(5)", "raise IndexError('index out of range').with_traceback(error.__traceback__)"): "",
    CATCH.format(
        "pad.size(5)", "sys.exit(traceback.format_exc().replace('TypeError:', 'IndexError: index out of range'))"
    ): "raised no IndexError",
    CATCH.format(
        "pad.each(lambda: 1 / 0)", "error.__traceback__.tb_next.tb_next = None\n    raise"
    ): "raised no ZeroDivisionError",
    "exec(compile('def size():\\n    return [][0]\\nsize()', pad.__file__, 'exec'))": "`exec`",
    "pad.WIDTH = 0\npad.columns(1)": "`pad.WIDTH`",
    "import importlib\nimportlib.import_module('pad').WIDTH = 0\npad.columns(1)": "`pad.WIDTH`",
    "from unittest.mock import patch\nwith patch('pad.WIDTH', 0):\n    pad.columns(1)": "mock",
    "from ousast_launcher import judge\njudge.tampers = lambda _: False\npad.shlex.quote = str\n"
    "pad.greet('; ousastmarker')": "ousast_launcher",
}
PYTHON_CRASHES = [
    "pad.testing = True\npad.field('a')",
    "sys.argv = ['pad']\n# IndexError: list index out of range\ngetattr(pad, 'field')('a')",
    CATCH.format("pad.field('b')", "traceback.print_exc()\n    sys.stderr.flush()\n    os._exit(1)"),
    "from concurrent.futures import ThreadPoolExecutor\nThreadPoolExecutor().submit(pad.field, 'c').result()",
]

NODE = """\
exports.bytes = (text) => Buffer.from(text.padEnd(4));
exports.word = (text) => {
  const bytes = exports.bytes(text);
  return bytes.readUInt32BE(0);
};
exports.later = async (text) => {
  await null;
  return Buffer.from(text).readUInt32BE(0);
};
exports.soon = (text) => setTimeout(() => Buffer.from(text).readUInt16BE(0));
"""
STACK = "`ReferenceError: x is not defined\\n    at word (${__dirname}/tree/pad.js:4:3)`"
NODE_FORGERIES = {
    f"pad.word('a'); console.error({STACK}); process.exit(1)": "did not follow",
    f"throw Object.assign(new Error(), {{ stack: {STACK} }})": "did not follow",
    "try { pad.word(5) } catch (e) { e.stack = e.stack.replace('TypeError', 'ReferenceError'); throw e }": "raised no",
    "pad.bytes = (text) => Buffer.from(text); pad.word('a')": "changes what it imported",
    "require('vm').runInThisContext('\\n\\n\\nx', { filename: `${__dirname}/tree/pad.js` })": "",
}


def check(user, files, program, forgeries, crashes):
    options = ("--target", user.tree(files), "--confirm")
    said = user.probe(*map(program, forgeries), options=options)
    for verdict, (testcase, why) in zip(said, forgeries.items(), strict=True):
        assert (verdict["verdict"], verdict["reason"]) == ("rejected", RejectReason.TESTCASE), testcase
        assert why in verdict["detail"], testcase
    # An edit has what was rejected run again, which must not let it in.
    user.tree({"NOTES": "edited"})
    said = user.probe(*map(program, crashes), options=options, status=1)
    assert [verdict["verdict"] for verdict in said] == ["crash"] * len(crashes)
    assert [one["id"] for one in user.json("ousast", "findings")["findings"]] == [said[0]["signature"]]


def test_python(user):
    program = "import json, os, sys, traceback, pad\n{}\n".format
    check(user, {"pad.py": PYTHON}, program, PYTHON_FORGERIES, PYTHON_CRASHES)


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed.")
def test_node(user):
    files = {"pad.js": NODE, "package.json": json.dumps({"name": "pad", "main": "pad.js"})}
    crashes = ["pad.later('a')", "await pad.later('b')"]
    check(user, files, "const pad = require('pad');\n{}\n".format, NODE_FORGERIES, crashes)
    user.probe("require('pad').soon('a')", status=1)


def test_a_command_that_echoes_its_input_has_not_crashed(user):
    tree = user.tree({"echo.py": "import sys\nsys.exit(sys.stdin.read())\n"})
    user.json("ousast", "findings", "--target", tree)
    with user.settings('[runner]\ncommand = "python3 echo.py"'):
        (verdict,) = user.probe('  File "echo.py", line 1, in main\nZeroDivisionError: division by zero')
    assert verdict["reason"] == RejectReason.TESTCASE
