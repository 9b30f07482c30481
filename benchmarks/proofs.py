"""Proof by execution on real packages: since-fixed vulnerabilities, and current releases that should be clean."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.fetch_targets import Library, fetch_library
from benchmarks.real_libraries import add_common_arguments, record
from benchmarks.script import CHECKOUT, exit_with

WRITTEN = Path(__file__).with_name("proofs_written")
"""Testcases for what the free tries miss. A model wrote them, from the difference between the two releases."""


class Release:
    def __init__(self, case: dict[str, Any], pin: dict[str, str], folder: Path, scratch: str) -> None:
        package, version = case["package"], pin["version"]
        library = Library(
            f"{package}-{version}", "", version, case["registry"], package, version, pin["sha256"], "", ()
        )
        self._place = ["--target", str(fetch_library(library, folder)), "--workspace", scratch]
        self._kind = case.get("kind")
        self.figures: dict[str, object] = {"version": version}

    def audit(self) -> list[Path]:
        """With no model. It gives the testcases of the findings that are of the advisory's kind."""
        self._run("install")
        started = time.monotonic()
        audit = self._run("audit", "--json")
        findings = json.loads(audit.stdout)["findings"]
        executed, leads = next(iter(re.findall(r"Executed (\d+) of (\d+) leads", audit.stderr)), (0, None))
        self.figures |= {
            "leads_of_provable_kinds": leads and int(leads),
            "leads_executed": int(executed),
            "findings": [f"{one['kind']} in {one['function']}" for one in findings],
            "seconds": round(time.monotonic() - started, 1),
        }
        return [Path(one["input"]) for one in findings if one["kind"] == self._kind]

    def probe(self, testcase: Path) -> bool:
        verdict = json.loads(self._run("probe", str(testcase), "--confirm", "--json").stdout)
        self.figures["verdict_on_testcase"] = verdict["verdict"]
        return (verdict["verdict"], verdict["kind"]) == ("crash", self._kind)

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([CHECKOUT / "bin/ousast", *words, *self._place], capture_output=True, text=True)


def measure(case: dict[str, Any], folder: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        releases = [Release(case, pin, folder, scratch) for pin in case["releases"]]
        found = [release.audit() for release in releases]
        if "advisory" not in case:
            return releases[0].figures
        testcase = next(iter(found[0]), WRITTEN / f"{case['package']}.txt")
        before, after = (release.probe(testcase) for release in releases)
    return {
        "advisory": case["advisory"],
        "confirmed": before,
        "with_no_model": bool(found[0]),
        "fixed_is_clean": not (found[1] or after),
        "vulnerable": releases[0].figures,
        "fixed": releases[1].figures,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "proofs.json")
    arguments = parser.parse_args()
    for case in json.loads(Path(__file__).with_suffix(".json").read_text()):
        if not arguments.names or case["package"] in arguments.names:
            record(arguments.record, case["package"], measure(case, arguments.folder))


if __name__ == "__main__":
    exit_with(main)
