"""Runs inputs through harnesses, each in a fresh process."""

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import accumulate, takewhile
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.runners.native.build.manifest import NativeHarness
from ousast.runners.sanitizer_reports import addresses, without_aftermath
from ousast.sandbox.job import Job, JobResult, KillReason, Limits
from ousast.sandbox.local import Sandbox

LARGEST_ALLOCATION_MB = 2048

# At 2, a program cannot replace the handler. Only x86 can ask the processor what it offers without trying it.
KEEP_HANDLERS = "handle_segv=2:handle_sigbus=2:handle_sigfpe=2:handle_abort=2:handle_sigtrap=1:handle_sigill=" + (
    "2" if os.uname().machine == "x86_64" else "1"
)
# Leaks are not reported: most programs leave their memory to the system when they exit.
SANITIZER_OPTIONS = (
    "detect_leaks=0:detect_stack_use_after_return=1:detect_odr_violation=0:print_stacktrace=1:report_error_type=1"
    f":{KEEP_HANDLERS}:max_allocation_size_mb={LARGEST_ALLOCATION_MB}"
)
_LARGEST_BATCH = 1024
_MOST_LOG_BYTES = 64 << 20
_LEAST_LOG_BYTES = 4096


class ProcessEnd(StrEnum):
    EXITED = "exited"
    KILLED = "killed"
    HUNG = "hung"
    EXHAUSTED = "exhausted"
    """The process passed the job's limit on memory, processes or disk."""


class Execution(NamedTuple):
    harness: NativeHarness
    ending: ProcessEnd
    log: str
    """All that the sanitizers wrote to their log file, which is kept apart from the program's own output."""
    hits: bytes
    """One byte for each control-flow edge of the binary. It is not zero if the run took that edge."""
    stopped: KillReason | None = None
    """The limit that the process passed, if it ended as EXHAUSTED."""

    @property
    def clean(self) -> bool:
        return self.ending is ProcessEnd.EXITED and not self.log


def sanitizer_environment(options: str) -> dict[str, str]:
    return {f"{name}SAN_OPTIONS": options for name in ("A", "UB", "M", "T")}


def execute(
    binary: Path,
    harnesses: Sequence[NativeHarness],
    inputs: Sequence[bytes],
    seconds: float,
    sandbox: Sandbox,
    *,
    survey: bool = False,
) -> Iterator[list[Execution]]:
    """Run each input on each harness, and yield one list of results for each input.

    Once an input hangs, other harnesses that are slow on it are skipped. If all the inputs are the same, each starts
    the program anew, with its own addresses and random seeds, to show whether runs differ.

    With `survey`, many inputs run in one process, for speed. An input's coverage may then include that of earlier
    inputs, and an input that goes wrong has to be run again by itself.
    """
    mode = {"OUSAST_AFRESH": "1"} if len(inputs) > 1 and len(set(inputs)) == 1 else {}
    done = 0
    while done < len(inputs):
        batch = inputs[done : done + max(1, _LARGEST_BATCH // len(harnesses))]
        job = _job(binary, harnesses, batch, seconds)
        with sandbox.run(job._replace(env={**job.env, **({"OUSAST_SURVEY": "1"} if survey else mode)})) as result:
            finished = _executions(result, harnesses, len(batch))
        done += len(finished)
        for data, executions in zip(batch, finished, strict=False):
            yield executions if survey else [_with_a_stack(one, binary, data, seconds, sandbox) for one in executions]


def _with_a_stack(execution: Execution, binary: Path, data: bytes, seconds: float, sandbox: Sandbox) -> Execution:
    """Return the execution, or a second run of its input if it was a segfault whose report has no stack trace.

    The second run unwinds by frame pointers. After a call through a bad pointer, nothing else gives a trace.
    """
    if "SEGV" not in execution.log or addresses(execution.log):
        return execution
    job = _job(binary, [execution.harness], [data], seconds)
    env = {name: f"{options}:fast_unwind_on_fatal=1" for name, options in job.env.items()}
    with sandbox.run(job._replace(env=env)) as result:
        return _executions(result, [execution.harness], 1)[0][0]


def printed(binary: Path, harness: NativeHarness, data: bytes, seconds: float, sandbox: Sandbox) -> str:
    """Return what the harness writes to stdout and stderr for this input."""
    with sandbox.run(_job(binary, [harness], [data], seconds)) as result:
        return result.output


def edge_addresses(binary: Path, sandbox: Sandbox) -> Sequence[int]:
    with sandbox.run(_job(binary, [], [], 1)) as result:
        return memoryview(result.read("pcs") or b"").cast("Q")[::2].tolist()


def _job(binary: Path, harnesses: Sequence[NativeHarness], inputs: Sequence[bytes], seconds: float) -> Job:
    ends = accumulate(map(len, inputs))
    parts = (f"{end - len(data)}:{len(data)}" for end, data in zip(ends, inputs, strict=True))
    return Job(
        ["./harness", str(seconds), *(harness.name for harness in harnesses), "--", *parts],
        {"harness": binary},
        {"inputs": b"".join(inputs)},
        sanitizer_environment(f"{SANITIZER_OPTIONS}:symbolize=0:print_legend=0:halt_on_error=1")
        # An index out of bounds is reported and passed, so that AddressSanitizer can say what it hits.
        | {"UBSAN_OPTIONS": f"{SANITIZER_OPTIONS}:symbolize=0"}
        # replay.c halts it, after a look at what follows a bad read.
        | {"ASAN_OPTIONS": f"{SANITIZER_OPTIONS}:symbolize=0:print_legend=0:halt_on_error=0:suppress_equal_pcs=0"},
        limits=Limits(seconds=10 + (seconds + 2) * len(inputs) * len(harnesses)),
    )


def _executions(result: JobResult, harnesses: Sequence[NativeHarness], inputs: int) -> list[list[Execution]]:
    lines = (result.read("outcomes") or b"").decode(errors="replace").splitlines()
    said = dict(line.partition(" ")[::2] for line in lines)
    # The target can write here too, so only an unbroken run of the cases that were given counts.
    outcomes = {case: said[case] for case in takewhile(said.__contains__, map(str, range(inputs * len(harnesses))))}
    if not outcomes:
        raise CannotRun(f"The harness {harnesses[0].name} did not start:\n{result.complaint}")
    logs: dict[str, bytes] = {}
    names = set(result.names())
    room = _MOST_LOG_BYTES
    for name in sorted(names):
        if name.startswith("report."):
            case, content = name.split(".")[1], result.read(name, max(room, _LEAST_LOG_BYTES)) or b""
            logs[case] = logs.get(case, b"") + content
            room -= len(content)
    unfinished = {None: ProcessEnd.KILLED, KillReason.TIME: ProcessEnd.HUNG}.get(result.stopped, ProcessEnd.EXHAUSTED)
    by_input: dict[int, list[Execution]] = {}
    for case, outcome in outcomes.items():
        number, index = divmod(int(case), len(harnesses))
        if outcome != "skipped" or not index:
            ending = ProcessEnd(outcome) if outcome in tuple(ProcessEnd) else unfinished
            log = without_aftermath(logs.get(case, b"").decode(errors="replace"))
            hits = (f"hits.{case}" in names and result.read(f"hits.{case}")) or b""
            stopped = result.stopped if ending is ProcessEnd.EXHAUSTED else None
            by_input.setdefault(number, []).append(Execution(harnesses[index], ending, log, hits, stopped))
    return list(by_input.values())
