"""The base of the Go and Python fuzzers. A crashing input is turned into a testcase, and confirmed like any other."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from ousast.errors import CannotRun
from ousast.runners.fuzzer import Fuzzer, FuzzOptions, FuzzResult, Investigate, Style, Suspect
from ousast.runners.harness import Delivery, Harness
from ousast.runners.testcases import advice
from ousast.runners.testcases.execution import LanguageHarness
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.sandbox.job import JobResult, Limits
from ousast.source.caps import clip
from ousast.storage import digest
from ousast.text import harmless

FOUND = "found"
"""The folder in which a fuzz driver saves one crashing input for each place in the code that failed."""

_MOST_SUSPECTS = 16
_LARGEST_SUSPECT = 1 << 20
_GRACE_SECONDS = 20

Entry = TypeVar("Entry")


class TestcaseFuzzer(Fuzzer, Generic[Entry]):
    """Fuzzes functions of the tree by calling them directly. Each function's corpus is kept for later audits."""

    shortest_turn = 1
    wrap_up_seconds = 2
    ends_when_flat = True
    sign_of_fuzzing: str
    """A regular expression for output that the fuzzer prints only after it has really run inputs."""

    def __init__(self, runner: TestcaseRunner, options: FuzzOptions) -> None:
        super().__init__()
        self._runner = runner
        self._options = options
        self._lines = runner.executor.places.lines
        self._changed_folders = {
            os.path.dirname(function.file) or "." for function in options.changed if runner.covers(function.file)
        }
        self._entries: dict[str, Entry] = {}

    @abstractmethod
    def _build_entries(self) -> dict[str, Entry]:
        """Build any fuzz drivers that are needed, and return the functions that can be fuzzed, keyed by name."""

    @abstractmethod
    def _fuzz_entry(self, name: str, entry: Entry, seconds: int) -> tuple[FuzzResult, dict[str, bytes]]:
        """Fuzz one function for `seconds`. Return the result, and a testcase for each place in the code that failed."""

    @abstractmethod
    def _folder_of(self, entry: Entry) -> str: ...

    @property
    def harnesses(self) -> Sequence[Harness]:
        return [LanguageHarness(name, name, Delivery.CALL) for name in self._entries]

    def prepare(self, investigate: Investigate) -> None:
        self._entries = self._build_entries()

    def fuzz(self, harness: Harness, style: Style, seconds: float, investigate: Investigate) -> FuzzResult:
        name = harness.name
        result, testcases = self._fuzz_entry(name, self._entries[name], int(seconds))
        for place, testcase in testcases.items():
            trial = investigate(Suspect(testcase, self._runner.executor.harness, (name, place)))
            if trial and trial.error:  # A suspect that could not be run must not pass for clean.
                cause, remedy = trial.error.rstrip("."), advice.for_a_failure(self._runner.settings.file)
                self.gaps[name] = f"An input that crashed {harmless(name)} could not be confirmed: {cause}. {remedy}"
        return result

    def leads_to_change(self, harness: Harness) -> bool:
        return self._folder_of(self._entries[harness.name]) in self._changed_folders

    def note_failure(self, what: str, error: CannotRun) -> None:
        self._note_gap(what, str(error))

    def _note_gap(self, what: str, complaint: str, *, lacks_a_dependency: bool = False) -> None:
        remedy = advice.for_a_dependency if lacks_a_dependency else advice.for_a_failure
        cause = clip(" ".join(self._runner.executor.hide_secrets(complaint).split()), 300).rstrip(".")
        self.gaps[what] = f"{harmless(what)} was not fuzzed: {cause}. {remedy(self._runner.settings.file)}"

    @contextmanager
    def _turn(
        self,
        name: str,
        seconds: int,
        script: str,
        inputs: Mapping[str, Path],
        files: Mapping[str, bytes],
        outputs: Sequence[str] = (),
    ) -> Iterator[JobResult]:
        """Run a fuzzing script for one function, and save the inputs that it adds to its folder `corpus`.

        The script may run on a cluster. Only `corpus`, the crashing inputs and the files named in `outputs` come back
        from there.
        """
        language = self._runner.language
        corpus = self._runner.stage.folder.parent / "corpus" / digest(name)[:16]
        corpus.mkdir(parents=True, exist_ok=True)
        script = f"mkdir {FOUND} && cp -R earlier/. corpus && {script}"
        job = language.job(script, {**inputs, "earlier": corpus}, files, Limits(seconds + _GRACE_SECONDS))
        with self._options.fuzzing.run(language.portable(job, (FOUND, "corpus", *outputs), self._has_fuzzed)) as result:
            yield result
            if (grown := result.path("corpus")) and grown.is_dir():
                corpus.rename(result.folder / os.urandom(8).hex())  # Deleting it here would leave time for a kill.
                result.keep("corpus", corpus)

    def _has_fuzzed(self, result: JobResult) -> bool:
        has_run = result.ok or result.names(FOUND) or re.search(self.sign_of_fuzzing, result.output)
        return bool(has_run and result.path("corpus"))


def files_in(result: JobResult, folder: str, most: int = _MOST_SUSPECTS) -> dict[str, bytes]:
    return {name: result.read(f"{folder}/{name}", _LARGEST_SUSPECT) or b"" for name in result.names(folder)[:most]}
