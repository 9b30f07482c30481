"""How each tool is called in the race, and how its answer is checked."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.script import CHECKOUT
from benchmarks.scripted_provider import MODEL, Call, Json, Say, ScriptedProvider
from ousast.errors import CannotRun

SAMPLE = "samples/sample-c"
OPEN_CARD, PROBED = "open-", "testcase-"
"""How the ids of open cards and the inputs of probes begin on a made-up board."""

_FILE, _LINES, _IN_THOSE_LINES = "src/rcfg.c", "60-120", "handle_blob"
_PATTERN, _IN_THE_MATCHES = "memcpy", "memcpy(host"


class Answer(NamedTuple):
    seconds: float
    status: int
    stdout: str
    stderr: str

    def checked(self, status: int, *texts: str) -> float:
        """A wrong answer has no time."""
        if self.status != status or not all(text in self.stdout for text in texts):
            output = self.stdout + self.stderr
            raise CannotRun(f"Expected status {status} and {texts}, but got {self.status} and:\n{output}")
        return self.seconds


class Contestant:
    """Runs commands with an empty home and next to no environment. Its `state` folder can be wound back."""

    def __init__(self, checkout: Path, folder: Path, state: Path) -> None:
        self.checkout, self.folder, self.state = checkout, folder, state
        (folder / "home").mkdir(parents=True)
        self.env = {"HOME": str(folder / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}

    def run(self, command: str, *arguments: str | Path, cwd: Path | None = None) -> Answer:
        started = time.perf_counter()
        result = subprocess.run(
            [self.checkout / "bin" / command, *arguments],
            cwd=cwd or self.checkout,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return Answer(time.perf_counter() - started, result.returncode, result.stdout, result.stderr)

    def save(self, moment: str) -> None:
        shutil.copytree(self.state, self.folder / moment, symlinks=True)

    def restore(self, moment: str) -> None:
        # The folder itself stays, since the peer's is a mount point.
        subprocess.run(["find", self.state, "-mindepth", "1", "-delete"], check=True)
        shutil.copytree(self.folder / moment, self.state, symlinks=True, dirs_exist_ok=True)
        os.sync()


class Peer(Contestant):
    def __init__(self, checkout: Path, folder: Path, python: Path, codex: str = "exit 1") -> None:
        """`codex` is the shell script that stands in for its backend. Nothing that is timed should want one."""
        super().__init__(checkout, folder, self.results(checkout))
        self.target = checkout / "targets" / SAMPLE
        backend = folder / "codex"
        backend.write_text(f"#!/bin/sh\n{codex}\n")
        backend.chmod(0o755)
        self.env["PATH"] = f"{folder}:{python.parent}:{self.env['PATH']}"

    @staticmethod
    def results(checkout: Path) -> Path:
        return checkout / "output" / SAMPLE / "codex/results"

    def probe(self, data: bytes, *, crash: bool = False, confirm: bool = False) -> float:
        testcase = _write_testcase(self.state / "scratch-1", data)
        answer = self.run("probe", *["--confirm"] * confirm, testcase)
        expected = ["verdict=CRASH" if crash else "verdict=CLEAN", *["CRASH FILED"] * confirm]
        return answer.checked(int(crash), *expected)

    def peek(self) -> float:
        return self.run("peek", f"{self.target / _FILE}:{_LINES}").checked(0, _IN_THOSE_LINES)

    def search(self) -> float:
        return self.run("rg-safe", "-n", _PATTERN, self.target).checked(0, _IN_THE_MATCHES)

    def claim(self, agent: int) -> float:
        return self._state("next-card", f"--agent={agent}").checked(0, OPEN_CARD)

    def show_recent(self) -> float:
        return self._state("show-recent").checked(0, PROBED)

    def _state(self, *arguments: str) -> Answer:
        return self.run("state", "--target-path", self.target, "--results-dir", self.state, *arguments)


class Ours(Contestant):
    def __init__(self, folder: Path, target: Path, harness: str | None) -> None:
        super().__init__(CHECKOUT, folder, folder / "workspace")
        self.state.mkdir()
        self.place: list[str | Path] = ["--target", target, "--workspace", self.state]
        self.harness: Mapping[str, str] = {"harness": harness} if harness else {}

    def probe(self, data: bytes, *, crash: bool = False, confirm: bool = False) -> float:
        options = [*(f"--harness={name}" for name in self.harness.values()), *["--confirm"] * confirm]
        answer = self.run("probe", _write_testcase(self.folder, data), *self.place, *options, "--json")
        verdict = f'"verdict": "{"crash" if crash else "clean"}"'
        return answer.checked(int(crash), verdict, '"repeat": false')

    def peek(self) -> float:
        return self.run("peek", f"{_FILE}:{_LINES}", cwd=self.state).checked(0, _IN_THOSE_LINES)

    def search(self) -> float:
        return self.run("search", _PATTERN, cwd=self.state).checked(0, _IN_THE_MATCHES)

    def claim(self, agent: int) -> float:
        return self.run("state", "claim", f"--agent={agent}", cwd=self.state).checked(0, OPEN_CARD)

    def show_recent(self) -> float:
        return self.run("state", "show-recent", cwd=self.state).checked(0, PROBED)

    def audit(self, *options: str | Path) -> Json:
        answer = self.run("audit", *self.place, *options, "--json")
        answer.checked(0)
        return dict(json.loads(answer.stdout))

    def model_plan(self, provider: ScriptedProvider) -> list[str | Path]:
        return ["--model", MODEL, "--config", provider.config(self.folder)]

    def probe_in_session(self, clean_inputs: Sequence[bytes]) -> float:
        """The mean that the ledger gives for an agent that probes these inputs, one in each turn."""
        calls = (Call("probe", text=data.decode(), **self.harness) for data in clean_inputs)

        def script(_: list[Json]) -> Call | Say:
            return next(calls, None) or Say("Done.")

        with ScriptedProvider(script) as provider:
            self.audit(*self.model_plan(provider), "--agents=1", "--iterations=1", "--wall=40s")
        ledger = self.state / "logs/index.jsonl"
        rows = [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []
        probes = sum(row["probes"] for row in rows)
        messages = provider.requests[-1]["messages"] if provider.requests else []
        answers = (message["content"] for message in messages if message["role"] == "tool")
        # One that is clean and does not reach the card's function is called missed.
        clean = sum(answer.startswith(("text: clean", "text: missed")) for answer in answers)
        if not probes == clean == len(clean_inputs):
            raise CannotRun(f"Of {len(clean_inputs)} probes, {probes} were made and {clean} came back clean.")
        return float(sum(row["probe_seconds"] for row in rows) / probes)

    def confirmed(self) -> int:
        answer = self.run("ousast", "findings", "--json", cwd=self.state)
        answer.checked(0)
        return sum(finding["status"] == "confirmed" for finding in json.loads(answer.stdout)["findings"])


def _write_testcase(folder: Path, data: bytes) -> Path:
    testcase = folder / f"{os.urandom(6).hex()}.bin"
    testcase.write_bytes(data)
    return testcase
