"""What the fuzzers share: a corpus for each entry point, which outlasts the audit."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ousast.runners.testcases import advice
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.sandbox.job import JobResult, Limits
from ousast.sandbox.local import Sandbox
from ousast.source.caps import clip, harmless
from ousast.storage import digest

FOUND = "found"
"""The folder in which a stint leaves its suspects."""

_MOST_SUSPECTS = 16
_LARGEST_SUSPECT = 1 << 20
_GRACE_SECONDS = 20


class Stint(NamedTuple):
    suspects: list[bytes]
    executions: int
    has_grown: bool


class Fuzzer(ABC):
    def __init__(self, runner: TestcaseRunner, sandbox: Sandbox) -> None:
        self.gaps: dict[str, str] = {}
        """For each package or function that could not be fuzzed to the end, a note with the cause and the remedy."""
        self._runner = runner
        self._sandbox = sandbox

    @abstractmethod
    def prepare(self) -> list[str]:
        """The names of the entry points that can be fuzzed."""

    @abstractmethod
    def run(self, entry: str, seconds: int) -> Stint: ...

    def note_unconfirmed(self, entry: str, why: str) -> None:
        """A suspect that could not be run as a testcase is not to pass for clean."""
        remedy = advice.for_a_failure(self._runner.settings.file)
        self.gaps[entry] = (
            f"An input that crashed {harmless(entry)} could not be confirmed: {why.rstrip('.')}. {remedy}"
        )

    def _note_gap(self, what: str, complaint: str, *, lacks_a_dependency: bool = False) -> None:
        remedy = advice.for_a_dependency if lacks_a_dependency else advice.for_a_failure
        cause = clip(" ".join(self._runner.hide_secrets(complaint).split()), 300).rstrip(".")
        self.gaps[what] = f"{harmless(what)} was not fuzzed: {cause}. {remedy(self._runner.settings.file)}"

    @contextmanager
    def _stint(
        self, entry: str, seconds: int, script: str, inputs: Mapping[str, Path], files: Mapping[str, bytes]
    ) -> Iterator[JobResult]:
        """The script finds the entry point's `corpus`, and may add to it."""
        stage = self._runner.stage
        corpus = stage.folder.parent / "corpus" / digest(entry)[:16]
        corpus.mkdir(parents=True, exist_ok=True)
        script = f"mkdir {FOUND} && cp -R earlier/. corpus && {script}"
        inputs = {**stage.inputs, **inputs, "earlier": corpus}
        job = self._runner.setup.job(script, inputs, files, Limits(seconds=seconds + _GRACE_SECONDS))
        with self._sandbox.run(job) as result:
            yield result
            if (grown := result.path("corpus")) and grown.is_dir():
                corpus.rename(result.folder / os.urandom(8).hex())  # Deleting it here would leave time for a kill.
                result.keep("corpus", corpus)


def files_in(result: JobResult, folder: str, most: int = _MOST_SUSPECTS) -> list[bytes]:
    return [result.read(f"{folder}/{name}", _LARGEST_SUSPECT) or b"" for name in result.names(folder)[:most]]
