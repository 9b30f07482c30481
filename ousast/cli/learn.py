"""`ousast learn`: gathers labelled examples, compiles a scoring program from them, and measures that program."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from ousast.cli.options import (
    CallsOption,
    ConfigOption,
    JsonOption,
    SandboxOption,
    TargetOption,
    TokensOption,
    UsdOption,
    WorkspaceOption,
)
from ousast.cli.output import show, warn
from ousast.errors import CannotRun, UsageError
from ousast.intake import LABELS
from ousast.learn import minilm
from ousast.learn.collecting import Collector
from ousast.learn.evaluating import Arm, Evaluation
from ousast.learn.store import Store
from ousast.models.billing import Ceiling
from ousast.models.config import MOST_CONTRASTS, Config, load_config
from ousast.report.learning import compiled_lines, evaluation_lines, program_line
from ousast.report.table import aligned, spent_dollars
from ousast.runs.task import TaskStatus
from ousast.weaknesses import family_of
from ousast.workspace import find_target, find_workspace

if TYPE_CHECKING:
    from ousast.learn.runs import Learning, LearningResult

ModelOption = Annotated[str | None, "The model that answers, unless the config sets a cheap tier."]
ReplayOption = Annotated[bool, "Use only cached replies and embeddings, at no cost. Stop if one is missing."]
KOption = Annotated[
    Literal["auto", "1", "3", "5"] | None, "How many answers to sample for each example. Default: the config, or auto."
]
ContrastsOption = Annotated[
    int | None, "How many examples of other weaknesses each prompt shows. Default: the config, or 2."
]
LimitOption = Annotated[int, "Ask about at most this many examples."]

_ARM_SETTING = r"(k)=(auto|[135])|(contrasts)=(\d{1,3})"


def add(
    file: Annotated[Path | None, f"Labelled code, as JSON lines or CSV, of at most {LABELS.megabytes} MB."] = None,
    *,
    fix: Annotated[str | None, "Add the code before and after this commit, which mends a flaw."] = None,
    family: Annotated[
        str | None, "With --fix: the kind or CWE of the flaw. Default: from the commit's subject."
    ] = None,
    function: Annotated[str | None, "With --fix: the flawed function, if the commit changes others too."] = None,
    history: Annotated[bool, "Add each small commit of the target whose message speaks of security."] = False,
    target: TargetOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Add examples from a file or from commits that fix flaws.

    Proved, accepted and dismissed findings are added without this command.
    """
    if (file is not None) + (fix is not None) + history != 1:
        raise UsageError("Give one of a FILE, --fix REV and --history.")
    if (family or function) and fix is None:
        raise UsageError("--family and --function describe one commit. Name it with --fix.")
    chosen = None if file else find_target(target, workspace)
    with closing(Store(chosen.workspace if chosen else find_workspace(workspace))) as store:
        collector = Collector(store, isolated=sandbox != "none")
        if file:
            added = collector.add_file(file)
        elif chosen and fix is not None:
            added = collector.add_fix(chosen, fix, family and family_of(family), function)
        elif chosen:
            added = collector.add_history(chosen)
    lines = [f"Examples added as {batch}: {count:,}" for batch, count in added.batches.items()]
    return _show(added._asdict(), [*lines, *added.notes], json)


def forget(
    batch: Annotated[str, "A file or a fix, as `ousast learn examples` names it."],
    *,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Remove the examples of one file or fix.

    Programs that were compiled from them do not change.
    """
    with closing(Store(find_workspace(workspace))) as store:
        count = Collector(store, isolated=True).forget(batch)
    return _show({"forgotten": count}, [f"Examples forgotten: {count:,}"], json)


def examples(
    *, sandbox: SandboxOption = "bubblewrap", workspace: WorkspaceOption = None, json: JsonOption = False
) -> int:
    """Count the examples by source, family and repository."""
    with _updated_store(workspace, sandbox) as store:
        known, batches = store.examples(), store.batches()
    counts: dict[str, object] = {"examples": len(known), "batches": batches}
    lines = [f"Examples: {len(known):,}" if known else "No examples yet. See `ousast learn add --help`."]
    for facet in ("source", "family", "repository"):
        tally = Counter((getattr(example, facet), example.label) for example in known)
        by_name = {name: {label: tally[name, label] for label in ("flawed", "safe")} for name, _ in sorted(tally)}
        counts[facet] = by_name
        rows = [[name, *map(str, labels.values())] for name, labels in by_name.items()]
        lines += ["", *aligned([[facet, "flawed", "safe"], *rows], 1)] if rows else []
    lines += ["", *aligned([["batch", "rows"], *([name, str(n)] for name, n in batches.items())], 1)] if known else []
    return _show(counts, lines, json)


def programs(*, workspace: WorkspaceOption = None, json: JsonOption = False) -> int:
    """List the compiled programs. Audits use the latest, which comes first."""
    with closing(Store(find_workspace(workspace))) as store:
        known = store.programs()
    lines = [*map(program_line, known)] or ["No program yet. Run `ousast learn compile`."]
    return _show({"programs": [program.as_json() for program in known]}, lines, json)


def download(
    name: Annotated[str, "A sentence encoder in ONNX on the Hugging Face hub."],
    *,
    json: JsonOption = False,
) -> int:
    """Download a model for local embeddings. No other command downloads one."""
    folder = minilm.download(name)
    advice = f'It is in {folder}. To use it, put `local_embeddings = "{name}"` under [learn] in the config.'
    return _show({"name": name, "folder": folder}, [advice], json)


def _with_model(inner: Callable[..., int]) -> Callable[..., int]:
    """Give a command the options for calling a model, and pass it the `Learning` that they describe."""

    def command(
        *words: str,
        model: ModelOption = None,
        max_usd: UsdOption = None,
        max_tokens: TokensOption = None,
        max_calls: CallsOption = None,
        replay: ReplayOption = False,
        config: ConfigOption = None,
        sandbox: SandboxOption = "bubblewrap",
        workspace: WorkspaceOption = None,
        json: JsonOption = False,
        **options: object,
    ) -> int:
        from ousast.learn.runs import Learning  # This would double the time of the other commands.

        settings, ceiling = load_config(config), Ceiling(max_usd, max_tokens, max_calls)
        with _updated_store(workspace, sandbox) as store:
            learning = Learning(find_workspace(workspace), store, settings, model, ceiling, replay, warn)
            return inner(learning, *words, json=json, **options)

    return update_wrapper(command, inner, assigned=("__name__", "__doc__"))


@_with_model
def compile_(learning: "Learning", *, contrasts: ContrastsOption = None, limit: LimitOption = 24, json: bool) -> int:
    """Compile a program: a prompt and examples that score leads.

    Audits then review the leads with the best scores first.
    """
    outcome = learning.compile(_contrasts(learning.config, contrasts), _limit(limit))
    program = outcome.result
    lines = [*compiled_lines(program)] if program else ["No program was compiled."]
    return _show_run(outcome, {"program": program and program.as_json()}, lines, json)


@_with_model
def evaluate(
    learning: "Learning",
    program: Annotated[str, "The start of a program's id, `latest` or `previous`."] = "latest",
    *,
    k: KOption = None,
    contrasts: ContrastsOption = None,
    limit: LimitOption = 200,
    json: bool,
) -> int:
    """Measure a program on the repositories that compiling never saw."""
    return _show_evaluation(learning.evaluate([_arm(learning, program, k, contrasts)], _limit(limit)), json)


@_with_model
def compare(
    learning: "Learning",
    a: Annotated[str, "A program, with optional settings, such as previous or latest:k=1,contrasts=0."],
    b: Annotated[str, "The program to compare it with."],
    *,
    k: KOption = None,
    contrasts: ContrastsOption = None,
    limit: LimitOption = 200,
    json: bool,
) -> int:
    """Say whether two programs or settings differ by more than noise."""
    arms = [_arm(learning, words, k, contrasts) for words in (a, b)]
    return _show_evaluation(learning.evaluate(arms, _limit(limit)), json)


@contextmanager
def _updated_store(workspace: Path | None, sandbox: str) -> Iterator[Store]:
    """Open the store of examples, after adding those from the workspace's findings and decisions."""
    place = find_workspace(workspace)
    with closing(Store(place)) as store:
        Collector(store, isolated=sandbox != "none").read_boards(place)
        yield store


def _arm(learning: "Learning", words: str, k: str | None, contrasts: int | None) -> Arm:
    """Read one side of a comparison, such as `latest:k=1`. Its own settings win over the flags and the config."""
    name, _, own = words.partition(":")
    for setting in filter(None, own.split(",")):
        if not (found := re.fullmatch(_ARM_SETTING, setting.strip())):
            raise UsageError(f"`{setting}` is not a setting. Write k=1, k=3, k=5, k=auto or contrasts=N.")
        k, contrasts = (found[2], contrasts) if found[1] else (k, int(found[4]))
    program = learning.store.program(name)
    samples = learning.config.learn.k if k is None else None if k == "auto" else int(k)
    return Arm(program, samples or program.k, _contrasts(learning.config, contrasts))


def _contrasts(config: Config, asked: int | None) -> int:
    if asked is not None and not 0 <= asked <= MOST_CONTRASTS:
        raise UsageError(f"The number of contrasts must be from 0 to {MOST_CONTRASTS}.")
    return config.learn.contrasts if asked is None else asked


def _limit(asked: int) -> int:
    if not 1 <= asked <= sys.maxsize:
        raise UsageError("--limit must be 1 or more.")
    return asked


def _show(record: Mapping[str, object], lines: list[str], json: bool) -> int:
    show(lambda: record, lambda: lines, json=json)
    return 0


def _show_run(outcome: "LearningResult[Any]", result: Mapping[str, object], lines: list[str], json: bool) -> int:
    spend = outcome.spend
    ending = [
        f"Retrieval by {outcome.similarity}.",
        f"Run {outcome.run} {outcome.status}: {spend.calls:,} calls, {spent_dollars(spend)}",
    ]
    if outcome.status is TaskStatus.UNFINISHED:
        ending.append(outcome.complaint)
    if outcome.stop_reason == "budget":
        ending.append("Run the same command with a higher ceiling to go on. What was paid for is kept.")
    run = {"run": outcome.run, "status": outcome.status, "stop_reason": outcome.stop_reason, **spend._asdict()}
    _show(
        {**run, "complaint": outcome.complaint or None, "similarity": outcome.similarity, **result},
        lines + ending,
        json,
    )
    return 0 if outcome.stop_reason in (TaskStatus.DONE, "budget") else CannotRun.exit_status


def _show_evaluation(outcome: "LearningResult[Evaluation]", json: bool) -> int:
    result, is_partial = outcome.result, outcome.status is TaskStatus.UNFINISHED
    lines = [*evaluation_lines(result, is_partial=is_partial)]
    return _show_run(outcome, {"partial": is_partial, **result}, lines, json)
