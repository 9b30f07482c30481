"""The gate `variants`: searches for an input that still shows the bug, or shows a bug that the patch brought in."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from ousast.findings.sampling import first_crash
from ousast.fix.checks import Bug, Refuted, Unchecked, quoted
from ousast.runners.corpus import Corpus
from ousast.runners.crash import Crash
from ousast.runners.harness import NATIVE, Harness
from ousast.runners.native import seeds
from ousast.runners.native.build.manifest import native
from ousast.runners.native.libfuzzer import STYLES, LibFuzzer
from ousast.runners.native.runner import NativeRunner
from ousast.runners.runner import Runner, Trial
from ousast.weaknesses import EXHAUSTION, Fault, Injection, RejectReason

_EDGES_FOR_A_SECOND = 200
_LONGEST_FUZZING_SECONDS = 20
_MOST_NEIGHBOURS = 200
_MOST_POSITIONS = 64


def fault(trial: Trial, runner: Runner) -> Crash | None:
    """Return the trial's crash, or None if it has none or a harmless one.

    Outside C and C++, an exception that is raised on purpose is harmless, since that is how fixes reject an input.
    """
    if trial.crash and trial.crash.reason is RejectReason.ASSERTION:
        trial = runner.without_assertions(trial)
    harmful = runner.name == NATIVE or not trial.crash or trial.crash.reason in (None, *EXHAUSTION)
    return trial.crash if harmful else None


def is_never_deliberate(crash: Crash) -> bool:
    """Return whether this crash cannot be a patch's deliberate way of rejecting an input.

    That is so for the use of an undefined name, and for an injection. A patch could make an injection look intended
    with a comment or a name, without stopping it.
    """
    return crash.kind in (*Injection, Fault.UNDEFINED)


def describe(crash: Crash) -> str:
    return crash.kind + (f" in {crash.site.function} ({crash.site.file}:{crash.site.line})" if crash.site else "")


def try_inputs(bug: Bug, before: Runner, after: Runner, harness: Harness, inputs: Sequence[bytes]) -> list[Trial]:
    """Run the inputs on the patched tree, and raise Refuted if they show the bug or a new crash.

    A different crash that the old tree has too is not held against the patch.
    """
    trials = [trial for (trial,) in after.run(inputs, [harness])]
    crashes = {trial.data: crash for trial in trials if (crash := fault(trial, after))}
    for (old,) in before.run(list(crashes), [harness]):
        is_in_doubt = old.is_clean and before.name == NATIVE  # The fault may show in only some runs.
        again = first_crash(before, old.data, harness) if is_in_doubt else None
        new, earlier = crashes[old.data], fault(again or old, before)
        # The stack may overflow on one run and not on the next, and a driver's own mistake is not the patch's fault.
        if not earlier and new.reason not in (RejectReason.RECURSION, RejectReason.DRIVER):
            raise Refuted(f"The input {quoted(old.data)} ran clean before, and now ends in {describe(new)}.")
        if earlier and _is_variant(bug, earlier, new):
            raise Refuted(f"The input {quoted(old.data)} still ends in {describe(new)}.")
    return trials


def search(
    bug: Bug, before: Runner, after: NativeRunner, harness: Harness, words: Sequence[bytes], folder: Path
) -> str:
    """Try small edits of the reproducer, and then fuzz from them for a few seconds."""
    assert bug.reproducer is not None
    nearby = _neighbours(bug.reproducer)
    start = Corpus(folder)
    start.share(bug.reproducer)
    trials = try_inputs(bug, before, after, harness, nearby)
    edges = max((len(trial.hits) for trial in trials), default=0)
    seconds = min(1 + edges // _EDGES_FOR_A_SECOND, _LONGEST_FUZZING_SECONDS)
    for trial in trials:
        if trial.is_clean:
            start.share(trial.data)
    style = STYLES[0] if len(bug.reproducer) < 512 else STYLES[-1]
    fuzzed = LibFuzzer(after.build, start, seeds.dictionary(words), after.sandbox).run(native(harness), style, seconds)
    try_inputs(bug, before, after, harness, [path.read_bytes() for path in start.suspects(harness).glob("[!.]*")])
    if not fuzzed.executions:
        raise Unchecked(f"None among {len(nearby)} neighbours of the reproducer, but the fuzzer did not start.")
    return f"None among {len(nearby)} neighbours of the reproducer and {fuzzed.executions:,} fuzzed inputs."


def _is_variant(bug: Bug, earlier: Crash, new: Crash) -> bool:
    """Return whether an input shows the bug both before the patch (`earlier`) and after it (`new`).

    An input that gets past the fix may go on to a different bug, which does not count.
    """
    filed = bug.finding.crash.signature if bug.finding.crash else None
    is_another = new.signature in bug.known - {filed, bug.signature}
    is_elsewhere = is_another or (new.reason and new.functions[:1] != earlier.functions[:1])
    return earlier.signature == bug.signature and not is_elsewhere


def _neighbours(data: bytes) -> list[bytes]:
    """Return slightly changed copies of the input. They are the same each time, so that a check can be repeated."""
    chance = random.Random(data)

    def edits() -> Iterator[bytes]:
        for at in [len(data), *chance.sample(range(len(data)), min(len(data), _MOST_POSITIONS))]:
            head, byte, tail = data[:at], data[at : at + 1], data[at + 1 :]
            yield from (head, head + tail, head + byte * 2 + tail, head + b" " + byte + tail, data + data[at:])
            yield from (head + bytes([(value + step) % 256]) + tail for value in byte for step in (1, -1, 128))

    found = sorted(set(edits()) - {data})
    return chance.sample(found, min(len(found), _MOST_NEIGHBOURS))
