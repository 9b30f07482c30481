"""Finds and sets up, on a cluster's worker, the same version of Python or Node that a job would use locally."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.sandbox.job import Job, JobResult
from ousast.sandbox.local import Sandbox

VENV_SETTINGS = "pyvenv.cfg"
VENV_PROGRAM = r"bin/python[\d.]*"
"""This pattern matches the paths of the Python commands in a virtual environment."""

_PYTHON = "python3"
_LIST_MODULES = """\
import os, sys
names = [name for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)]
with open("modules", "w", errors="replace") as file:
    print(*sys.builtin_module_names, *(name.partition(".")[0] for name in names), file=file)
"""
_START_UP_HOOKS = {"sitecustomize", "usercustomize"}
_GUARD_MODULE = "ousast_guard"
_LACKS = "ousast: this machine lacks the module "
# Code often catches an ImportError and does less, which would look like a clean run. So the guard ends the process.
_GUARD = """\
import os, sys

class Guard:
    def find_spec(self, name, path=None, target=None):
        if name in {modules} and not any(
            finder.find_spec(name, path) for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]
        ):
            os.write(2, ("\\n{lacks}" + name + "\\n").encode())
            os._exit(1)

sys.meta_path.append(Guard())
"""


class Interpreter(NamedTuple):
    """An interpreter, such as Python or Node, as it is installed on the machine that runs the audit."""

    command: str
    version: str
    """The major and minor version, such as `3.11`, or "" if unknown. A worker's interpreter must have the same."""
    modules: tuple[str, ...] = ()
    """For Python, the names of the top-level modules that it can find."""


def describe(sandbox: Sandbox, job: Job, command: str) -> Interpreter:
    """Return the version and the modules of the interpreter that `command` starts in this job.

    The interpreter is untrusted, so it runs in the sandbox.
    """
    probe = Job([command, "--version"], programs=job.programs, folders=job.folders)
    version = _version(sandbox, probe)
    if command != _PYTHON:
        return Interpreter(command, version)
    with sandbox.run(probe._replace(command=[command, "-B", "-c", _LIST_MODULES])) as result:
        names = set((result.read("modules") or b"").decode(errors="replace").split()) - _START_UP_HOOKS
    return Interpreter(command, version if names else "", tuple(sorted(filter(str.isidentifier, names))))


def find(sandbox: Sandbox, wanted: Interpreter) -> str | None:
    """Return the real path of a program on this machine that has the wanted version and starts in the sandbox."""
    for program in dict.fromkeys(map(os.path.realpath, _candidates(wanted))):
        if _version(sandbox, Job([program, "--version"], programs=[program])) == wanted.version:
            return program
    return None


def install(prefix: Path, wanted: Interpreter, program: str) -> None:
    """Make the command `wanted.command` in `prefix`/bin a link to the worker's interpreter `program`.

    The folder `prefix` may be the copy of a virtual environment.
    """
    (programs := prefix / "bin").mkdir(parents=True, exist_ok=True)
    aliases = [path for path in programs.iterdir() if re.fullmatch(VENV_PROGRAM, f"bin/{path.name}")]
    for path in {programs / wanted.command, *aliases}:
        path.unlink(missing_ok=True)
        path.symlink_to(program)
    if wanted.command == _PYTHON:
        settings = prefix / VENV_SETTINGS
        before = settings.read_bytes() if settings.is_file() else b"include-system-site-packages = true\n"
        home = os.fsencode(f"home = {os.path.dirname(program)}\n")
        settings.unlink(missing_ok=True)  # It may be read-only.
        settings.write_bytes(home + re.sub(rb"(?m)^home\b.*", b"", before))
        (packages := prefix / _packages(wanted)).mkdir(parents=True, exist_ok=True)
        guard = _GUARD.format(modules="{" + ", ".join(map(ascii, wanted.modules)) + "}", lacks=_LACKS)
        (packages / f"{_GUARD_MODULE}.py").write_text(guard)
        # Python reads these files in the order of their names, and the others may add to the path.
        (packages / f"~{_GUARD_MODULE}.pth").write_text(f"import {_GUARD_MODULE}\n")


def written_paths(wanted: Interpreter) -> list[str]:
    """Return the relative paths that `install` reads or writes. The caller must check that none goes through a link."""
    packages = _packages(wanted)
    return ["bin", VENV_SETTINGS, f"{packages}/{_GUARD_MODULE}.py", f"{packages}/~{_GUARD_MODULE}.pth"]


def lacking_module(result: JobResult) -> str | None:
    """Return the module that a job failed to import on a worker, if the machine that runs the audit has that module."""
    found = re.search(rf"(?am)^{_LACKS}(\w{{1,80}})$", result.output)
    return found[1] if found else None


def _version(sandbox: Sandbox, job: Job) -> str:
    with sandbox.run(job) as result:
        found = re.search(r"(?a)\d{1,9}\.\d{1,9}", result.output)
    return found[0] if found and result.ok else ""


def _candidates(wanted: Interpreter) -> Iterator[str]:
    """Yield the programs named like the interpreter, from the folder of the worker's own Python and from its PATH."""
    names = (wanted.command, wanted.command.rstrip("0123456789") + wanted.version)
    for folder in filter(os.path.isabs, (os.path.dirname(os.path.realpath(sys.executable)), *os.get_exec_path())):
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))


def _packages(wanted: Interpreter) -> str:
    return f"lib/python{wanted.version}/site-packages"
