"""Audits each tree of a blind draw once, with no configuration, on one core, and records how much of it ran.

Only counts are recorded, since many of these trees have bugs that nobody has reported. Each tree's summary and
workspace stay in the folder, for reading and labelling the findings.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.fetch_targets import fetch_library, libraries
from benchmarks.real_libraries import add_common_arguments, record
from benchmarks.script import CHECKOUT, exit_with
from ousast.coverage.product import NATIVE
from ousast.errors import UsageError
from ousast.report.examination import ENTERED_PERCENT, Examination
from ousast.report.journal import Journal


def measure(source: Path, workspace: Path, wall: int, core: int) -> dict[str, object]:
    where = ["--target", str(source), "--workspace", str(workspace)]
    command = ["taskset", "--cpu-list", str(core), str(CHECKOUT / "bin/audit"), *where, f"--wall={wall}s"]
    with (workspace / "summary.txt").open("w") as summary:
        status = subprocess.run(command, stdout=summary, stderr=subprocess.STDOUT).returncode
    journal = next(filter(None, map(Journal.load, workspace.glob("logs/runs/*/"))), None)
    counts = ((journal and journal.examination) or Examination()).coverage.counts(NATIVE)
    listed = json.loads(subprocess.check_output([CHECKOUT / "bin/ousast", "findings", *where, "--json"]))
    return {
        "wall": wall,
        "exit_status": status,
        **counts._asdict(),
        "percent": round(counts.percent, 1),
        "entered": counts.percent >= ENTERED_PERCENT,
        "harnesses": len(journal.harnesses) if journal else 0,
        "findings": len(listed["findings"]),
        "denials_of_service": sum(entry["denial_of_service"] for entry in listed["rejected"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "blind-draws.json")
    parser.add_argument("--draw", default="draw-1", help="a `role` in blind_draws.json")
    parser.add_argument("--wall", type=int, default=120, help="seconds for each tree")
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    drawn = {name: tree for name, tree in libraries("blind_draws.json").items() if tree.role == arguments.draw}
    if not drawn or set(arguments.names) - drawn.keys():
        raise UsageError(f"The trees of {arguments.draw} are: {', '.join(drawn) or 'none'}.")
    for name in arguments.names or drawn:
        source = fetch_library(drawn[name], arguments.folder)
        workspace = Path(tempfile.mkdtemp(prefix=f"audit-{name}-", dir=arguments.folder))
        figures = measure(source, workspace, arguments.wall, arguments.core)
        record(arguments.record, name, {"draw": arguments.draw, **figures})
    rows = [row for row in json.loads(arguments.record.read_text()).values() if row["draw"] == arguments.draw]
    median = statistics.median(row["percent"] for row in rows)
    print(f"Entered {sum(row['entered'] for row in rows)} of {len(rows)}; the median share of lines is {median:.1f}%.")


if __name__ == "__main__":
    exit_with(main)
