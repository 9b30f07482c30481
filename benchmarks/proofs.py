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

    def audit(self) -> int:
        """With no model. It gives the count of findings of the advisory's kind."""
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
        return sum(one["kind"] == self._kind for one in findings)

    def probe(self, testcase: Path) -> int:
        verdict = json.loads(self._run("probe", str(testcase), "--confirm", "--json").stdout)
        self.figures["written_testcase"] = verdict["verdict"]
        return int((verdict["verdict"], verdict["kind"]) == ("crash", self._kind))

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([CHECKOUT / "bin/ousast", *words, *self._place], capture_output=True, text=True)


def measure(case: dict[str, Any], folder: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        releases = [Release(case, pin, folder, scratch) for pin in case["releases"]]
        found = [release.audit() for release in releases]
        if "advisory" not in case:
            return releases[0].figures
        is_free = bool(found[0])
        for testcase in () if is_free else WRITTEN.glob(f"{case['package']}.*"):
            found = [earlier + release.probe(testcase) for earlier, release in zip(found, releases, strict=True)]
    return {
        "advisory": case["advisory"],
        "confirmed": bool(found[0]),
        "with_no_model": is_free,
        "fixed_is_clean": not found[1],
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
