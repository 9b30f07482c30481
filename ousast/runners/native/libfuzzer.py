"""Runs libFuzzer on one harness for a given number of seconds."""

import re
from typing import NamedTuple

from ousast.runners import corpus
from ousast.runners.corpus import Corpus
from ousast.runners.fuzzer import FuzzResult, Style
from ousast.runners.harness import Origin
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import Build, NativeHarness, Variant
from ousast.runners.native.execution import KEEP_HANDLERS, sanitizer_environment
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.storage import digest, write_atomically

# Reports are never read here, so all that would make them readable is off. See keep_going.c.
_SANITIZER_OPTIONS = (
    "halt_on_error=0:suppress_equal_pcs=0:symbolize=0:print_legend=0:print_summary=0:malloc_context_size=0"
    ":detect_leaks=0:detect_odr_violation=0:quarantine_size_mb=16:allocator_may_return_null=1"
    f":max_allocation_size_mb=256:{KEEP_HANDLERS}"
)
_ALWAYS = ("-timeout=3", "-rss_limit_mb=1536", "-close_fd_mask=3", "-artifact_prefix=crashes/", "-print_funcs=0")
_FUZZING = ("-dict=dictionary", "-reload=0", "-print_final_stats=1", "-entropic_scale_per_exec_time=1")
_PROGRESS = re.compile(r"^(?:#|stat::number_of_executed_units: )(\d+)", re.MULTILINE)
_LONGEST_MERGE_SECONDS = 120


# Short inputs run many times faster, and cutting the corpus short finds reads past the end.
STYLES = (
    Style(("-max_len=1024", "-len_control=50"), 2),
    Style(("-max_len=128", "-len_control=50"), 4),
    Style(("-max_len=256", "-len_control=50", "-use_value_profile=1"), 1, floods=True),
    Style(("-max_len=20000", "-len_control=0"), 1),
)


class LibFuzzer(NamedTuple):
    build: Build
    corpus: Corpus
    dictionary: bytes
    sandbox: Sandbox

    def run(self, harness: NativeHarness, style: Style, seconds: float) -> FuzzResult:
        """Fuzz for `seconds`. Save the new inputs, and those that caused a fault, even if the job is cancelled."""
        job = self._job(harness, seconds, *_FUZZING, *style.options, "new", "own", "shared")
        with self.sandbox.run(job, salvage=True) as result:
            for name in result.names("new"):
                data = result.read(f"new/{name}", corpus.LARGEST_INPUT + 1)
                if data is not None and len(data) <= corpus.LARGEST_INPUT:
                    result.keep(f"new/{name}", self.corpus.own(harness) / digest(data))
            for name in result.names("crashes"):
                data = result.read(f"crashes/{name}", corpus.LARGEST_INPUT) or b""
                write_atomically(self.corpus.suspects(harness) / name.partition("-")[0].lstrip("."), data)
            return FuzzResult(max(map(int, _PROGRESS.findall(result.output)), default=0), result.seconds)

    def compact(self, harness: NativeHarness) -> None:
        """Delete the harness's inputs that add no coverage to smaller ones, so that its corpus still loads quickly."""
        before = corpus.members(self.corpus.own(harness))
        with self.sandbox.run(self._job(harness, _LONGEST_MERGE_SECONDS, "-merge=1", "new", "own")) as result:
            needed = {digest(result.read(f"new/{name}") or b"") for name in result.names("new")}
        if result.ok and needed and result.seconds < _LONGEST_MERGE_SECONDS:
            for path in before:
                if path.name not in needed:
                    path.unlink(missing_ok=True)

    def _job(self, harness: NativeHarness, seconds: float, *arguments: str) -> Job:
        folders = {"own": self.corpus.own(harness), "shared": self.corpus.shared}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        env = {"OUSAST_HARNESS": harness.name, "OUSAST_SECONDS": str(seconds)}
        return Job(
            ["sh", "-c", 'mkdir new crashes && exec ./harness "$@"', "sh", *_ALWAYS, *arguments],
            {"harness": binary(self.build, harness, Variant.FUZZING, self.sandbox), **folders},
            {"dictionary": self.dictionary},
            sanitizer_environment(_SANITIZER_OPTIONS)
            | env
            | ({"OUSAST_KNOBS": "1"} if has_knobs(self.build, harness) else {}),
            limits=Limits(seconds=seconds + 30),
        )


def has_knobs(build: Build, harness: NativeHarness) -> bool:
    source = (build.folder / harness.unit.file).read_bytes() if harness.origin is Origin.RULE else b""
    return re.search(rb"ousast_flags\(|ousast_choice\(\d+, (?!1\))", source) is not None
