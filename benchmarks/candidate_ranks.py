"""Where the flawed function of each since-fixed vulnerability ranks among the leads of its release.

A lead counts if it has the flaw's family and is the flawed function, or a function nested within that.
"""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.fetch_targets import Library, fetch_library
from benchmarks.script import exit_with
from ousast.source.index import Index
from ousast.source.leads.lead import Lead
from ousast.source.leads.search import find_leads
from ousast.weaknesses import BY_RULE
from ousast.workspace import find_target

TOP = 20


class Vulnerability(NamedTuple):
    package: str
    registry: str
    vulnerable: str
    fixed: str
    sha256: str
    advisory: str
    family: str
    file: str
    function: str
    line: int

    def release(self) -> Library:
        name, version = f"{self.package}-{self.vulnerable}", self.vulnerable
        return Library(name, "vulnerable", version, self.registry, self.package, version, self.sha256, ".", [])

    def is_found_by(self, lead: Lead) -> bool:
        function = lead.definition
        is_named = f"::{self.function}::" in f"::{function.name}::"
        is_there = function.file == self.file and function.first_line <= self.line <= function.last_line
        return lead.kind == BY_RULE[self.family].name and is_named and is_there


def measure(flaw: Vulnerability, releases: Path, workspace: Path) -> dict[str, object]:
    target = find_target(str(fetch_library(flaw.release(), releases)), workspace)
    with closing(Index(target)) as index:
        index.refresh()
        found, product = find_leads(target, index), index.program.product
        functions = sum(function.file in product for function in index.functions())
    rank = next((rank for rank, lead in enumerate(found, 1) if flaw.is_found_by(lead)), None)
    about = {"package": flaw.package, "advisory": flaw.advisory, "family": flaw.family}
    return about | {"functions": functions, "candidates": len(found), "rank": rank}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", type=Path, help="a folder outside the checkout, where the releases are kept")
    releases = parser.parse_args().releases
    flaws = [
        Vulnerability(**entry) for entry in json.loads(Path(__file__).with_name("vulnerabilities.json").read_text())
    ]
    with tempfile.TemporaryDirectory() as workspace:
        rows = [measure(flaw, releases, Path(workspace)) for flaw in flaws]
    in_top = sum(isinstance(row["rank"], int) and row["rank"] <= TOP for row in rows)
    print(json.dumps({"top": TOP, "in_top": in_top, "of": len(rows), "vulnerabilities": rows}, indent=2))


if __name__ == "__main__":
    exit_with(main)
