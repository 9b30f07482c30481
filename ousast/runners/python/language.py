"""How Python builds a tree, runs a testcase and reports a failure."""

import os
import re
import sys
from collections.abc import Callable, Sequence, Set
from pathlib import Path

from ousast.runners.crash import Frame
from ousast.runners.measured import FileLines
from ousast.runners.oracles.launcher import Oracle
from ousast.runners.testcases.language import Language, Scripts, Toolchain
from ousast.runners.testcases.tracebacks import FailureRules, Traceback
from ousast.source import access, tree
from ousast.weaknesses import Fault, RejectReason

_SCRIPTS = Scripts(
    testcase="testcase.py",
    setup='export PYTHONPATH="$HOME/tree:$HOME/tree/src:$HOME/tree/lib" PYTHONHASHSEED=0',
    build="python3 -I -m compileall -qq tree || true",
    run="python3",
)

_WITH_EXTENSIONS = _SCRIPTS._replace(
    build=f"""\
flags="-fsanitize=address -g -O0 -fno-omit-frame-pointer -fdebug-prefix-map=$HOME/tree=."
(cd tree && CC=gcc CXX=g++ CFLAGS=$flags CXXFLAGS=$flags python3 setup.py -q build_ext --inplace --force) ||
    echo "Going on without the extensions, which many packages can do without."
ln -s "$(gcc -print-file-name=libasan.so)" built/libasan.so
{_SCRIPTS.build}""",
    # Python's own allocator would hide small overflows, and ASan finds the C++ runtime only if it is loaded already.
    wrapper='env LD_PRELOAD="$HOME/built/libasan.so libstdc++.so.6" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 ',
    compiled_ahead=tree.C_FAMILY,
)

# Any argument may be of any type, so a KeyError or a TypeError is how a library says no.
_RULES = FailureRules(
    faults={
        r"^IndexError: (\w+ )*index out of range": Fault.INDEX,
        r"^ZeroDivisionError": Fault.DIVISION,
        r"^(UnboundLocalError|NameError)": Fault.UNDEFINED,
    },
    limits={r"^RecursionError": RejectReason.RECURSION, r"^MemoryError|out of memory": RejectReason.MEMORY},
    deliberate=r"(^|[:;] ?)(raise|assert)\b",
    documented=r"\b({name}|LookupError|ArithmeticError)\b",
    wrong_type=r"^(TypeError|AttributeError)",
    runtime_paths=r"/lib/python3",
    dependency_paths=r"(^|/)(site|dist)-packages/",
    missing_at_run=r"^(ModuleNotFoundError|ImportError|\S*PackageNotFoundError)",
)


class Python(Language):
    """Builds and runs Python code. Methods do their own imports, so that the `probe` command starts quickly."""

    name = "python"
    rules = _RULES
    oracle = Oracle(Path(__file__).with_name("oracle"), ".py", "-B -m {folder}.{program}")
    testcase_description = "a Python script that imports the tree's packages"
    syntax_check = """python3 -c 'import ast, sys; ast.parse(open(sys.argv[1], "rb").read())'"""
    environment_marks = ("pyvenv.cfg", "bin/python3")

    def own_scripts(self) -> Scripts:
        has_extensions = any("ext_modules" in line for line in access.own_lines(self.target.source, "setup.py"))
        return _WITH_EXTENSIONS if has_extensions else _SCRIPTS

    def find_toolchain(self) -> Toolchain:
        interpreter = self.environment / "bin/python3" if self.environment else os.path.realpath(sys.executable)
        return Toolchain((str(interpreter),))

    @property
    def can_fuzz(self) -> bool:
        return bool(self.environment and any(self.environment.glob("lib/python*/site-packages/atheris")))

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        blocks = re.findall(r'(?m)^(  File ".*\n(?:  .*\n)*)(\S.*)', text)
        if not blocks:
            return None
        body, message = blocks[-1]  # Of chained exceptions, the last is the one that escaped.
        places = re.findall(r'(?m)^  File "(.*)", line (\d{1,9})(?:, in (.*))?$', body)
        stack = [Frame(function or "<module>", path, int(line), 0) for path, line, function in reversed(places)]
        return Traceback(_RULES, message, stack)

    def test_command(self, source: Path) -> str | None:
        if not any(re.search(r"(^|/)test\w*\.py$|_test\.py$", path) for path, _ in tree.walk(source)):
            return None
        unittest = 'python3 -m unittest discover -v -s "$([ -d tests ] && echo tests || echo .)"'
        return f"if python3 -c 'import pytest' 2>/dev/null; then python3 -m pytest -qrA; else {unittest}; fi"

    def rigging(self, testcase: bytes) -> str | None:
        from ousast.runners.python.oracle.conduct import rewiring

        return rewiring(testcase)

    def lines_of(self, text: Sequence[str], ran: Set[int], in_functions: Callable[[], Set[int]]) -> FileLines:
        from ousast.runners.python.lines import lines_of

        return lines_of(text, ran)

    def install(self, draft: Path) -> Sequence[str]:
        from ousast.runners.python.dependencies import install

        return install(self.target.source, draft)
