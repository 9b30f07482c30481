"""What it takes to run one testcase."""

import re
import shlex
from typing import NamedTuple

from ousast.runners import oracles
from ousast.runners.testcases.scripts import GO_CACHE, PROGRAM
from ousast.runners.testcases.setup import RunnerSetup
from ousast.settings.target import Language

REPORT = "report.json"

_FUZZED = rb"// go test \./([\w./-]+) -run (Fuzz\w*)\n"
_IS_A_MODULE = rb"(?m)^\s*(import\s*[\w{*'\"]|export\s)"


class TestcaseLaunch(NamedTuple):
    testcase: str
    files: dict[str, bytes]
    compile: str
    run: str


def fuzz_testcase(folder: str, function: str, corpus_file: bytes) -> bytes:
    """An input for one of a Go tree's own Fuzz functions, which no program can import."""
    return f"// go test ./{folder} -run {function}\n".encode() + corpus_file


def launch_of(setup: RunnerSetup, data: bytes, want: str | None = None) -> TestcaseLaunch:
    scripts = setup.scripts
    name, run = scripts.testcase, scripts.run
    files: dict[str, bytes] = {}
    if setup.language is Language.GO and (fuzzed := re.match(_FUZZED, data)):
        folder, function = fuzzed[1].decode(), fuzzed[2].decode()
        files = {name: data, f"testdata/fuzz/{function}/input": data[fuzzed.end() :]}
        build = f'{GO_CACHE}\ncd tree && go test -c -race -vet=off -o "$HOME/{PROGRAM}" ./{folder}'
        return TestcaseLaunch(name, files, build, f"exec ./{PROGRAM} -test.run='^{function}$/^input$'")
    if setup.language is Language.NODE and re.search(_IS_A_MODULE, data):
        name = name.replace(".js", ".mjs")
    if setup.has_oracles:
        command, files = oracles.launch(setup.oracles, scripts.run, "tree", name, REPORT, want)
        run = shlex.join(command)
    # What a program prints in the normal course of things is not to be taken for a failure.
    quiet = "" if setup.language is Language.CUSTOM else " >/dev/null"
    return TestcaseLaunch(name, files | {name: data}, scripts.compile, f"exec {scripts.wrapper}{run}{quiet}")
