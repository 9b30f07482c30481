"""Formats the output of `ousast learn`: the prompts that it has tuned to score leads, and how well they do."""

from collections.abc import Iterator

from ousast.learn.evaluating import ArmResult, Estimates, Evaluation
from ousast.learn.program import CompiledProgram
from ousast.report.table import aligned, dollars


def program_line(program: CompiledProgram) -> str:
    return (
        f"{program.id[:12]}  for {program.model}: instruction `{program.chosen.instruction}`,"
        f" {len(program.chosen.demonstrations)} demonstrations, from {len(program.examples):,} examples"
    )


def compiled_lines(program: CompiledProgram) -> Iterator[str]:
    rows = []
    for score in program.trials:
        mark = "*" if score == program.chosen else ""
        rows.append([mark, score.instruction, str(score.right), str(score.no_vote), str(score.asked)])
    share = "not reported" if program.repeat_hit_share is None else f"{program.repeat_hit_share:.0%}"
    yield from aligned([["", "instruction", "right", "no vote", "asked"], *rows], 2)
    yield "The winner was picked on these counts, so they flatter it. `ousast learn evaluate` measures it."
    yield f"Cache hits in repeated samples: {share}, so k = {program.k} unless you set it."
    yield f"Program {program_line(program)}"


def evaluation_lines(result: Evaluation, *, is_partial: bool) -> Iterator[str]:
    heading, mark = ("Partial: ", "≥") if is_partial else ("", "")
    arms = dict(zip("AB", result["arms"], strict=False))
    yield (
        f"{heading}{mark}{result['scored']} of {result['candidates']} held-out candidates scored,"
        f" {mark}{result['flawed']} of them flawed, from {mark}{result['repositories']} repositories"
    )
    for letter, arm in arms.items():
        yield from ("", *_arm_lines(letter if len(arms) > 1 else "Program", arm, mark))
    if "difference" in result:
        yield from ("", "B less A", *_estimate_lines(result["difference"]), f"Verdict, by auc: {result['verdict']}")
    yield ""
    if result["resampled_by"]:
        yield f"Intervals are 95%, resampled by {result['resampled_by']}."
    yield from result["notes"]


def _arm_lines(title: str, arm: ArmResult, mark: str) -> Iterator[str]:
    yield f"{title}: {arm['program'][:12]}, k={arm['k']}, contrasts={arm['contrasts']}"
    yield from _estimate_lines(arm["measures"])
    for row in arm["calibration"]:
        yield f"  scored about {row['mean_score']:.1f}: {row['candidates']}, of which {row['flawed_share']:.0%} flawed"
    yield f"  samples without a vote: {mark}{arm['refused']} refused, {mark}{arm['malformed']} malformed"
    yield f"  cost per candidate: {dollars(arm['usd_per_candidate'], '$')}"


def _estimate_lines(estimates: Estimates) -> Iterator[str]:
    for name, figures in estimates.items():
        value, low, high = ("n/a" if figure is None else f"{figure:.2f}" for figure in figures.values())
        interval = "" if figures["low"] is None else f"  ({low} to {high})"
        yield f"  {name:<10}{value:>5}{interval}"
