import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest

from ousast.cli.main import COMMANDS
from ousast.declaration import Parameter, parameters
from ousast.version import VERSION

# The real front end, over commands that show what they were given or end in a chosen way.
PROGRAM = '''
import sqlite3, sys, time
from pathlib import Path
from typing import Annotated

from ousast.cli import main
from ousast.cli.options import JsonOption, SandboxOption
from ousast.cli.output import print_json
from ousast.errors import CannotRun, UsageError

def show(
    count: Annotated[int, "How many [or so]."],
    *files: Annotated[Path, "The files."],
    why: Annotated[str, "The reason."],
    max_usd: Annotated[float | None, "The ceiling."] = None,
    colour: Annotated[bool, "Leave colour out."] = True,
    sandbox: SandboxOption = "bubblewrap",
    json: JsonOption = False,
) -> int:
    """Show the values."""
    print_json(locals() | {"slow": sorted({"typer", "inspect", "dataclasses"} & set(sys.modules))})
    return 1

def end(how: Annotated[str, "Python to run."] = "pass") -> int:
    secret = "a local" + " value"
    exec(how)
    return 0

main.COMMANDS = {"show": "__main__:show", "plane end": "__main__:end"}
sys.exit(main.main())
'''
FRONT = [sys.executable, "-I", "-c", PROGRAM]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def front(*words, **options):
    return subprocess.run([*FRONT, *words], **PIPES | options)


def test_a_signature_is_read_in_the_order_written():
    class Tools:
        def tool(
            self,
            ref: Annotated[str, "What."],
            context: int = 0,
            depth: Annotated[int | None, "How far."] = 3,
            *more: Annotated[Path, "Others."],
            mode: Annotated[Literal["a", "b"] | None, "Which."] = None,
        ): ...

    assert parameters(Tools().tool) == [
        Parameter("ref", str, (), "What.", None, required=True, variadic=False, option=False),
        Parameter("depth", int, (), "How far.", 3, required=False, variadic=False, option=False),
        Parameter("more", Path, (), "Others.", None, required=True, variadic=True, option=False),
        Parameter("mode", str, ("a", "b"), "Which.", None, required=False, variadic=False, option=True),
    ]


def test_a_well_formed_call_runs_without_the_slow_imports():
    words = "show --why --x 2 a --max-usd=0.5 - --no-colour --json --sandbox none -- --help"
    result = front(*words.split())
    assert result.returncode == 1
    assert json.loads(result.stdout) == {
        "count": 2,
        "files": ["a", "-", "--help"],
        "why": "--x",
        "max_usd": 0.5,
        "colour": False,
        "sandbox": "none",
        "json": True,
        "slow": [],
    }


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "Commands"),
        ("shw", "Did you mean 'show'"),
        ("plane", "end"),
        ("plane end a b", "`b` is one argument too many"),
        ("end", "Did you mean `ousast plane end`?"),
        ("show 2 a --why x --max-usd -1", "not negative"),
        ("--json show", "Name the command first"),
        ("show 2 a --why x --sandbx none", "Did you mean --sandbox?"),
        ("show -2 a --why x", "Put -- before"),
        ("show two a --why x", "COUNT cannot be `two`. It must be a whole number"),
        ("show 2 --why x", "FILES is missing. See `ousast show --help`."),
        ("show 2 a", "--why"),
        ("show 2 a --why", "--why"),
        ("show 2 a --why x --max 1", "Did you mean --max-usd?"),
        ("show 2 a --why x --json=1", "--json"),
        ("show 2 a --why x --sandbox docker", "must be one of bubblewrap, none"),
        ("show 2 a --why x --max-usd nan", "--max-usd"),
    ],
)
def test_a_mistake_is_explained_and_nothing_runs(words, named):
    result = front(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr
    assert "Traceback" not in result.stderr


def test_help_comes_from_the_declaration():
    result = front("show", "--help")
    assert result.returncode == 0
    for text in ("Show the values.", "How many [or so].", "--max-usd", "--no-colour", "bubblewrap|none"):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("raise UsageError('Say which.')", 2, "Say which."),
        ("raise CannotRun('No build: \\x1b[2J')", 3, "No build: \\x1b[2J"),
        ("open('/no/such')", 3, "/no/such: No such file or directory."),
        ("sqlite3.connect('/no/such')", 3, "The workspace's database cannot be used: unable to open"),
    ],
)
def test_a_failure_is_one_line(code, status, message):
    result = front("plane", "end", code)
    assert result.returncode == status
    [line] = result.stderr.splitlines()
    assert line.startswith(f"ousast: {message}")


def test_our_own_bug_does_not_pass_for_a_finding_or_show_locals():
    result = front("plane", "end", "1 / 0")
    assert result.returncode == 3
    assert "ZeroDivisionError" in result.stderr
    assert "a local value" not in result.stderr


def test_a_full_disk_under_stdout_is_reported():
    with open("/dev/full", "w") as full:
        result = front("plane", "end", "print('x')", stdout=full)
    assert (result.returncode, result.stderr.partition(":")[2][:17]) == (3, " The disk is full")


def test_text_that_cannot_be_encoded_is_escaped():
    assert front("plane", "end", "print('a' + chr(0xD800))").stdout == "a\\ud800\n"


def test_a_closed_pipe_ends_quietly():
    with subprocess.Popen([*FRONT, "plane", "end", "while True: print('x')"], **PIPES) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_ctrl_c_ends_quietly():
    waiting = "signal = __import__('signal'); signal.signal(2, signal.default_int_handler)"
    waiting += "; print(flush=True); time.sleep(30)"
    with subprocess.Popen([*FRONT, "plane", "end", waiting], **PIPES) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)


def test_the_real_commands_are_listed(user):
    listing = user.run("ousast", "--help").stdout
    assert all(f"\n  {path.split()[0]} " in listing for path in COMMANDS)
    assert user.run("ousast", "--version").stdout == f"ousast {VERSION}\n"


@pytest.mark.parametrize("shim", ["audit", "probe", "peek", "search", "state", "plane"])
def test_a_shim_is_its_command(user, shim):
    assert user.run(shim, "--help").stdout.startswith(f"Usage: ousast {shim} ")


def test_python_in_the_working_directory_is_never_imported(user):
    trap = "raise SystemExit('imported')"
    tree = user.tree({"ousast/__init__.py": trap, "typing.py": trap, "sitecustomize.py": trap})
    assert "Usage" in user.run("ousast", "doctor", "--help", cwd=tree, env={"PYTHONPATH": "."}).stdout
