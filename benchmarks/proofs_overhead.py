"""What a probe inside a session adds to the bare run of the same testcase, for Python and for Node."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.real_libraries import record
from benchmarks.script import CHECKOUT, exit_with
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest, open_probes
from ousast.findings.verdict import VerdictKind
from ousast.runners.testcases.language import language_named
from ousast.sandbox.local import Sandbox
from ousast.workspace import find_target

TESTCASES = {
    "python": "from helpdesk.tickets import Tickets\nTickets().about('subject {}')\n",
    "node": "require('./lib/preferences').captionOf({{}}, 'field {}');\n",
}


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def measure(language: str, workspace: Path, rounds: int) -> dict[str, object]:
    """The two take turns, so that a busy machine slows both. Each testcase is new, so none comes from memory."""
    target = find_target(str(CHECKOUT / f"benchmarks/targets/sample-{language}"), workspace)
    bare, probed = [], []
    with open_probes(target, Sandbox(target.folder / "jobs", isolated=True), print, runner=language) as probes:

        def probe(testcase: str) -> None:
            (verdict,) = probes.probe([testcase.encode()], ProbeRequest(Finder("benchmark")))
            assert verdict.verdict is VerdictKind.CLEAN, verdict

        command = [
            language_named(language, target, probes.runner.settings).toolchain.programs[0],
            "-c" if language == "python" else "-e",
        ]
        for testcase in map(TESTCASES[language].format, range(rounds)):
            bare.append(
                milliseconds(partial(subprocess.check_call, [*command, testcase], cwd=probes.runner.tree, env={}))
            )
            probed.append(milliseconds(partial(probe, testcase)))
    added = [after - before for before, after in zip(bare, probed, strict=True)]
    medians = {"bare_ms": bare, "probe_ms": probed, "added_ms": added}
    return {name: round(statistics.median(times), 1) for name, times in medians.items()} | {
        "added_between_fastest_ms": round(min(probed) - min(bare), 1),
        "load_average": float(Path("/proc/loadavg").read_text().split()[0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--record", type=Path, default=CHECKOUT / "benchmarks/records/proofs-overhead.json")
    arguments = parser.parse_args()
    for language in TESTCASES:
        with tempfile.TemporaryDirectory() as workspace:
            record(arguments.record, language, measure(language, Path(workspace), arguments.rounds))


if __name__ == "__main__":
    exit_with(main)
