"""Sets the harness against a bare "find bugs" prompt, on the same model, samples, ceiling and wall.

This spends money: up to twice --max-usd for each replicate of each sample.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.contest import bare
from benchmarks.contest.scoring import C_SAMPLES, TARGETS, Claim, Score, Submission, planted, score, summary
from benchmarks.contestants import Ours
from benchmarks.script import exit_with
from ousast.agents.model_plan import ModelPlan
from ousast.cli.probe import probes_for
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.routing import route
from ousast.runners.crash import DRIVERS
from ousast.workspace import find_target


def say(message: str) -> None:
    print(message, file=sys.stderr)


def audit(sample: str, folder: Path, *options: str) -> Submission:
    ours = Ours(folder, TARGETS / sample, None)
    ours.env = dict(os.environ)  # It has the user's key, and leads to their config.
    target = find_target(str(TARGETS / sample), ours.state)
    with probes_for(target, "bubblewrap"):  # The bare side's build is not on its clock either.
        pass
    result, drivers = ours.audit(*options), target.folder / DRIVERS
    claims = [Claim(Path(finding["input"]).read_bytes(), finding["harness"]) for finding in result["findings"]]
    return Submission(claims, result["usd"] or 0.0, drivers if drivers.exists() else None)


def replicate(sample: str, model_plan: ModelPlan, arguments: argparse.Namespace) -> dict[str, Score]:
    """Each side starts from an empty workspace, so no reply or corpus is shared."""
    wall = f"--wall={arguments.wall}"
    model = [f"--model={arguments.model}", f"--max-usd={arguments.max_usd}"]
    model += [f"--config={arguments.config}"] if arguments.config else []
    with tempfile.TemporaryDirectory(prefix="bugs-per-dollar-") as scratch:
        free = score(sample, audit(sample, Path(scratch, "free"), wall))
        harness = score(sample, audit(sample, Path(scratch, "harness"), wall, *model))
        target = find_target(str(TARGETS / sample), Path(scratch, "bare"))
        alone = score(sample, bare.audit(target, model_plan, arguments.wall, say))
    return {
        "no_model": free,
        "harness": harness,
        "harness_less_free": harness.less(free),
        "bare": alone,
        "bare_less_free": alone.less(free),
    }


def contest(sample: str, model_plan: ModelPlan, arguments: argparse.Namespace) -> dict[str, object]:
    sides: dict[str, list[Score]] = {}
    for number in range(1, arguments.replicates + 1):
        for side, result in replicate(sample, model_plan, arguments).items():
            # At once, so that a later failure loses nothing that was paid for.
            say(f"{sample} {number} {side}: {json.dumps(result.figures())}")
            sides.setdefault(side, []).append(result)
    return {side: summary(results) for side, results in sides.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="as for an audit; it must have a price")
    parser.add_argument("--config", type=lambda text: Path(text).resolve())
    parser.add_argument("--max-usd", type=float, default=1.0, help="for one side on one sample, once")
    parser.add_argument("--replicates", type=int, default=3)
    parser.add_argument("--wall", type=int, default=300, help="seconds, for one side on one sample")
    parser.add_argument("--targets", nargs="+", default=C_SAMPLES)
    arguments = parser.parse_args()
    if min(arguments.replicates, arguments.wall) < 1:
        parser.error("--replicates and --wall must be 1 or more.")
    keys = {sample: planted(sample) for sample in arguments.targets}
    routes = route(load_config(arguments.config), arguments.model, Ceiling(arguments.max_usd))
    model_plan = ModelPlan(routes, 1, None).checked(TARGETS)
    say(f"This spends at most ${2 * arguments.max_usd * arguments.replicates * len(keys):g}.")
    samples = {sample: {"planted": len(key)} | contest(sample, model_plan, arguments) for sample, key in keys.items()}
    settings = {name: getattr(arguments, name) for name in ("model", "max_usd", "wall", "replicates")}
    print(json.dumps(settings | {"samples": samples}, indent=2))


if __name__ == "__main__":
    exit_with(main)
