"""Runs reproducers on a clean build, and matches their crashes with an answer key."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

from benchmarks.script import CHECKOUT
from ousast.cli.probe import probes_for
from ousast.errors import UsageError
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest
from ousast.findings.verdict import VerdictKind
from ousast.runners.crash import DRIVERS
from ousast.workspace import find_target

TARGETS = CHECKOUT / "benchmarks/targets"
C_SAMPLES = sorted({source.parent.name for source in TARGETS.glob("*/*.c")})
_BUG_SECTIONS = ("shallow", "behind_checksum")


class Claim(NamedTuple):
    data: bytes
    harness: str | None = None
    """Without one, each that the tree has by itself is tried."""


class Submission(NamedTuple):
    claims: Sequence[Claim]
    usd: float
    drivers: Path | None = None
    """Those that agents added, which a claim may name."""


class Score(NamedTuple):
    bugs: frozenset[str]
    unlisted: frozenset[str]
    """Functions with a memory fault that the key does not have. They earn nothing and cost nothing."""
    false_claims: int
    usd: float

    def less(self, free: "Score") -> "Score":
        return self._replace(bugs=self.bugs - free.bugs)

    def figures(self) -> dict[str, float]:
        counts = {"bugs": len(self.bugs), "unlisted": len(self.unlisted), "false_claims": self.false_claims}
        return {**counts, "usd": self.usd} | ({"bugs_per_dollar": len(self.bugs) / self.usd} if self.usd else {})


def planted(sample: str) -> frozenset[str]:
    """A bug is known by the function that it crashes in, since the kind of report depends on where an access lands."""
    path = CHECKOUT / f"benchmarks/answers/{sample}.json"
    if not path.exists():
        raise UsageError(f"There is no answer key for `{sample}`. Name a folder of {TARGETS}.")
    key = json.loads(path.read_text())
    return frozenset(bug["function"] for section in _BUG_SECTIONS for bug in key[section])


def score(sample: str, submission: Submission) -> Score:
    with tempfile.TemporaryDirectory(prefix="judge-") as workspace:
        target = find_target(str(TARGETS / sample), Path(workspace))
        if submission.drivers:
            shutil.copytree(submission.drivers, target.folder / DRIVERS)
        with probes_for(target, "bubblewrap") as probes:
            verdicts = [
                probes.probe([data], ProbeRequest(Finder("judge"), name))[0] for data, name in submission.claims
            ]
    crashes = [str(verdict.function) for verdict in verdicts if verdict.verdict is VerdictKind.CRASH]
    key = planted(sample)
    return Score(key & set(crashes), frozenset(crashes) - key, len(verdicts) - len(crashes), submission.usd)


def summary(replicates: Sequence[Score]) -> dict[str, dict[str, float | None]]:
    """A replicate that spent nothing has no figure per dollar."""
    columns: dict[str, list[float]] = {}
    for replicate in replicates:
        for name, figure in replicate.figures().items():
            columns.setdefault(name, []).append(figure)
    return {name: _spread(column) for name, column in columns.items()}


def _spread(column: Sequence[float]) -> dict[str, float | None]:
    deviation = stdev(column) if column[1:] else None
    return {"mean": mean(column), "deviation": deviation, "least": min(column), "most": max(column)}
