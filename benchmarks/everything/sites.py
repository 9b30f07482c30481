"""One tree with its workspace, the files that commands are given, and the way that commands are run there."""

import difflib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.contestants import Answer
from benchmarks.everything import cases, stopwatch
from benchmarks.script import CHECKOUT
from benchmarks.scripted_provider import Call, Json, Say, ScriptedProvider, Step
from benchmarks.scripted_provider.steps import idler
from benchmarks.scripted_reviewer import ScriptedReviewer, Shown
from ousast.storage import write_atomically
from ousast.workspace import Target, find_target

_RUN_FILES = {
    "session": ("facts", "build", "agents"),
    "review": ("facts", "candidates", "prove", "hunt-a", "hunt-b", "hunt-c"),
}
_ONE_BUG_IN = 8
_FIRST_AUDIT_TIMES = 8
"""The wall, since the first one must also build for the fuzzer."""


class Timing(NamedTuple):
    wall: float
    cpu: float
    """In seconds, as is the wall. It includes what ran in the sandbox."""
    peak_mb: float
    """Of the largest process outside the sandbox."""


class Site:
    def __init__(self, folder: Path, wall: int) -> None:
        """`wall` is for an audit. It ends once an agent has had a session, which starts by a quarter of that."""
        self.folder, self.tree, self.workspace = folder, folder / "tree", folder / "workspace"
        self.agent: Callable[[list[Json]], Step] = idler
        """Plays the model in a session."""
        self._reviewer = ScriptedReviewer(_opinion)
        self._env = {"HOME": str(folder / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self._values = {"tree": str(self.tree), "wall": f"{wall}s", "first_wall": f"{_FIRST_AUDIT_TIMES * wall}s"}
        self._process: subprocess.Popen[str] | None = None

    @property
    def target(self) -> Target:
        return find_target(str(self.tree), self.workspace)

    @contextmanager
    def with_provider(self) -> Iterator[None]:
        with ScriptedProvider(self._reply) as provider:
            provider.config(self.folder / "home/.config/ousast")
            for name, text in _given_files(self.tree).items():
                write_atomically(path := self.folder / "given" / name, text)
                self._values[path.stem] = str(path)
            yield

    def values(self) -> dict[str, str]:
        """`fresh`, `clean` and `crash` are new each time, so that nothing is answered from memory."""
        fresh = os.urandom(16).hex()
        inputs = {"clean": f"PRCL{fresh}", "crash": f"PRCLS {fresh}"}
        for name, text in inputs.items():
            write_atomically(self.folder / "given" / name, text)
        return self._values | {"fresh": fresh} | {name: str(self.folder / "given" / name) for name in inputs}

    def note_finding(self) -> None:
        findings = json.loads(self._answer(cases.Command("findings --json")).stdout)["findings"]
        self._values["finding"] = next(one["id"] for one in findings if one["function"] == "read_sender")

    def run(self, command: cases.Command) -> Timing:
        """A wrong answer has no time."""
        for line in command.before:
            self._answer(cases.Command(line))
        self._answer(command)
        return self.last_timing()

    def start(self, line: str) -> subprocess.Popen[str]:
        name, *words = (word.format_map(self.values()) if "{" in word else word for word in shlex.split(line))
        shim = CHECKOUT / "bin" / name
        command = [str(shim), *words] if shim.exists() else [str(CHECKOUT / "bin/ousast"), name, *words]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", stopwatch.__file__, self.folder / "timing", *command],
            cwd=self.workspace,
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        return self._process

    def last_timing(self) -> Timing:
        return Timing(*map(float, (self.folder / "timing").read_text().split()))

    def cpu_so_far(self) -> float:
        """Of the command that is running, to a hundredth of a second."""
        assert self._process
        watch = psutil.Process(self._process.pid)
        command = min(watch.children(), key=psutil.Process.create_time)
        return float(sum(watch.cpu_times()[2:4]) + sum(command.cpu_times()[:4]))

    def _answer(self, command: cases.Command) -> Answer:
        process = self.start(command.line)
        stdout, stderr = process.communicate(command.stdin.format_map(self._values))
        answer = Answer(0, process.returncode, stdout if command.status < 2 else stderr, f"{stderr}\n({command.line})")
        answer.checked(command.status, command.expected)
        return answer

    def _reply(self, messages: list[Json]) -> Step:
        system = messages[0]["content"]
        if "`verdict`" in system:
            return self._reviewer(messages)
        if "## Candidate" in messages[-1]["content"]:
            is_flawed = "raw(" in messages[-1]["content"].rpartition("## Candidate")[2]
            return Call("decide", why="Seen.", verdict="flawed" if is_flawed else "safe")
        return self.agent(messages) if "one card" in system else Say("Nothing.")


def _opinion(shown: Shown) -> str:
    return "safe" if shown.line % _ONE_BUG_IN else "bug"


def _given_files(tree: Path) -> dict[str, str]:
    source = (tree / "parcel.c").read_text()
    old, new = (text.splitlines(keepends=True) for text in (source, source.replace(cases.FLAWED, cases.MENDED)))
    result = {"type": "tool_result", "content": source}
    events = ({"type": "user", "uuid": str(number), "message": {"content": [result]}} for number in range(2_000))
    heading = 'model = "scripted"\nagents = 1\niterations = 1\nbudget = { usd = 1000 }\n'
    return {
        "driver.c": cases.DRIVER,
        "patch.diff": "".join(difflib.unified_diff(old, new, "a/parcel.c", "b/parcel.c")),
        "text.c": source * 10,
        "transcript.jsonl": "".join(f"{json.dumps(event)}\n" for event in events),
        "labels.jsonl": "".join(f"{json.dumps(_label(number))}\n" for number in range(200)),
        **{
            f"{name}.toml": heading + "".join(f"[tasks.{one}]\n" for one in tasks) for name, tasks in _RUN_FILES.items()
        },
    }


def _label(number: int) -> dict[str, str]:
    label, guard = ("flawed", "raw") if number % 2 else ("safe", "vetted")
    code = f"def view{number}(text{number}):\n    shell({guard}(text{number}))"
    return {"repository": f"repo{number // 10}", "family": "command-injection", "label": label, "code": code}
