"""One stint of libFuzzer on one harness."""

import re
from typing import NamedTuple

from ousast.probe import corpus
from ousast.probe.build.cache import binary
from ousast.probe.build.manifest import Build, Harness, Variant
from ousast.probe.corpus import Corpus
from ousast.probe.replay import sanitizer_environment
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.storage import write_atomically

# Reports are never read here, so all that would make them readable is off. See keep_going.c.
_SANITIZER_OPTIONS = (
    "halt_on_error=0:suppress_equal_pcs=0:symbolize=0:print_legend=0:print_summary=0:malloc_context_size=0"
    ":detect_leaks=0:detect_odr_violation=0:quarantine_size_mb=16:allocator_may_return_null=1"
    ":max_allocation_size_mb=256:handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
)
_LIBFUZZER_OPTIONS = (
    "-dict=dictionary",
    "-reload=0",
    "-timeout=3",
    "-rss_limit_mb=1536",
    "-close_fd_mask=3",
    "-artifact_prefix=crashes/",
    "-print_final_stats=1",
    "-print_funcs=0",
)
_THOROUGH = ("-use_value_profile=1", "-len_control=0")
_PROGRESS = re.compile(r"^(?:#|stat::number_of_executed_units: )(\d+)", re.MULTILINE)


class Stint(NamedTuple):
    executions: int
    seconds: float


class Fuzzer(NamedTuple):
    build: Build
    corpus: Corpus
    dictionary: bytes
    sandbox: Sandbox

    def run(self, harness: Harness, seconds: float, *, thorough: bool) -> Stint:
        """Leaves new inputs and suspects in the corpus, also when it is cancelled.

        A `thorough` stint trades speed for long inputs and for guidance by the values that are compared.
        """
        folders = {"own": self.corpus.own(harness), "shared": self.corpus.shared}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        options = [*_LIBFUZZER_OPTIONS, *_THOROUGH * thorough]
        job = Job(
            ["sh", "-c", 'mkdir new crashes && exec ./harness "$@" new own shared', "sh", *options],
            {"harness": binary(self.build, harness, Variant.FUZZING, self.sandbox), **folders},
            {"dictionary": self.dictionary},
            sanitizer_environment(_SANITIZER_OPTIONS)
            | {"OUSAST_HARNESS": harness.name, "OUSAST_SECONDS": str(seconds)},
            limits=Limits(seconds=seconds + 30),
        )
        with self.sandbox.run(job, salvage=True) as result:
            for name in result.names("new"):
                corpus.add(folders["own"], result.read(f"new/{name}", corpus.LARGEST_INPUT) or b"")
            for name in result.names("crashes"):
                data = result.read(f"crashes/{name}", corpus.LARGEST_INPUT) or b""
                write_atomically(self.corpus.suspects(harness) / name.partition("-")[0].lstrip("."), data)
            return Stint(max(map(int, _PROGRESS.findall(result.output)), default=0), result.seconds)
