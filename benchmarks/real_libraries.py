"""Audits each pinned library with no configuration, and records what it found."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.beside_peer import commit
from benchmarks.fetch_targets import Library, fetch, libraries
from benchmarks.script import CHECKOUT, exit_with
from ousast.errors import CannotRun
from ousast.sandbox.parallel import cores
from ousast.storage import write_atomically


def audit(source: Path, workspace: Path, wall: int, *launcher: str) -> dict[str, Any]:
    command = [CHECKOUT / "bin/audit", "--target", source, "--workspace", workspace, f"--wall={wall}s", "--json"]
    result = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        raise CannotRun(f"The audit of {source.name} failed:\n{result.stderr}")
    outcome: dict[str, Any] = json.loads(result.stdout)
    return outcome


def measure(library: Library, source: Path, workspace: Path, wall: int) -> dict[str, object]:
    outcome = audit(source, workspace, wall)
    nulls = [entry for entry in outcome["rejected"] if entry["reason"] == "null dereference"]
    reported = {
        (entry["function"], f"{Path(entry['file']).name}:{entry['line']}") for entry in outcome["findings"] + nulls
    }
    return {
        "role": library.role,
        "harnesses": len(outcome["harnesses"]),
        "executions": sum(harness["executions"] for harness in outcome["harnesses"]),
        "reference_bugs": len(library.crashes),
        "reference_bugs_found": sum((crash["function"], crash["location"]) in reported for crash in library.crashes),
        "findings": len(outcome["findings"]),
        "null_dereferences": len(nulls),
        "other_rejections": len(outcome["rejected"]) - len(nulls),
    }


def add_common_arguments(parser: argparse.ArgumentParser, record: str) -> None:
    parser.add_argument("names", nargs="*", help="libraries to measure anew; the others keep their records")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "ousast-libraries"))
    parser.add_argument("--record", type=Path, default=CHECKOUT / "benchmarks/records" / record)


def record(path: Path, name: str, figures: dict[str, object]) -> None:
    records = json.loads(path.read_text()) if path.exists() else {}
    write_atomically(path, json.dumps(records | {name: figures | {"commit": commit(CHECKOUT)}}, indent=1) + "\n")
    print(name, json.dumps(figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "real-libraries.json")
    parser.add_argument("--wall", type=int, default=120, help="seconds for each library")
    arguments = parser.parse_args()
    known = libraries()
    for name in arguments.names or known:
        source = fetch(name, arguments.folder)
        workspace = Path(tempfile.mkdtemp(prefix=f"audit-{name}-", dir=arguments.folder))
        figures = measure(known[name], source, workspace, arguments.wall)
        record(arguments.record, name, {"wall": arguments.wall, "cores": cores(), **figures})


if __name__ == "__main__":
    exit_with(main)
