"""What it takes to run one testcase."""

import re
import shlex
from typing import NamedTuple

from ousast.probe import oracles
from ousast.probe.recipe import Language
from ousast.probe.runners.runner import Runner

REPORT = "report.json"

_IS_A_MODULE = rb"(?m)^\s*(import\s*[\w{*'\"]|export\s)"


class Launch(NamedTuple):
    testcase: str
    files: dict[str, bytes]
    compile: str
    run: str


def launch_of(runner: Runner, data: bytes, want: str | None = None) -> Launch:
    scripts = runner.scripts
    name, run = scripts.testcase, scripts.run
    files: dict[str, bytes] = {}
    if runner.language is Language.NODE and re.search(_IS_A_MODULE, data):
        name = name.replace(".js", ".mjs")
    if runner.language in (Language.PYTHON, Language.NODE):
        language: oracles.Language = "python" if runner.language is Language.PYTHON else "node"
        command, files = oracles.launch(language, scripts.run, "tree", name, REPORT, want)
        run = shlex.join(command)
    # What a program prints in the normal course of things is not to be taken for a failure.
    quiet = "" if runner.language is Language.CUSTOM else " >/dev/null"
    return Launch(name, files | {name: data}, scripts.compile, f"exec {run}{quiet}")
