"""`ousast ask` and `ousast tokens bulk-read`, the commands that put one question to a model."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from ousast.agents.model_run import Receipt
from ousast.audit.ask import gate
from ousast.audit.ask.deciding import UNDER_TOKENS, Judgment, decide, deciding_routes, named_findings
from ousast.audit.ask.gate import Mode
from ousast.audit.ask.questions import DEFAULT_USD, BulkReading, reading_routes, run_questions
from ousast.board import open_board
from ousast.cli.options import (
    ConfigOption,
    JsonOption,
    ModelOption,
    SandboxOption,
    SettingsOption,
    TargetOption,
    WorkspaceOption,
)
from ousast.cli.output import show, warn
from ousast.cli.targets import target_to_show
from ousast.errors import CannotRun, UsageError
from ousast.findings.results import Results
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.jobs import ModelJob
from ousast.report.table import spent_dollars
from ousast.workspace import Target, workspace_apart

_LONGEST_QUESTION = 2000
_MODES: dict[Mode, str] = {
    "decide": f"one answer from a model, under {UNDER_TOKENS:,} tokens",
    "patch": f"a fix for one finding, with {gate.BRANCHES['patch']} branches",
    "build": f"a full audit, or a fix with {gate.BRANCHES['build']} branches",
}


def ask(
    text: Annotated[str, "A question about the code or a finding, or an order to fix or to audit."],
    *,
    mode: Annotated[
        Mode | None, "Answer, fix one finding, or audit. Default: the cheapest mode that fits the text."
    ] = None,
    model: ModelOption = None,
    max_usd: Annotated[float | None, "Spend at most this many dollars."] = None,
    max_tokens: Annotated[
        int | None, f"Use at most this many tokens. A question stays under {UNDER_TOKENS:,} anyway."
    ] = None,
    wall: Annotated[str | None, "How long an audit runs, if the text orders one."] = None,
    target: TargetOption = None,
    settings: SettingsOption = None,
    config: ConfigOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Answer a question, or start a fix or an audit, from plain words.

    The command never moves to a costlier mode by itself.
    """
    _check_question(text)
    mode = mode or gate.smallest_mode(text) or _ask_for_mode()
    warn(f"Mode: {mode} ({_MODES[mode]})")
    if mode == "decide":
        if not model:
            raise UsageError("A question needs a model. Name one with --model.")
        routes = deciding_routes(load_config(config), model, Ceiling(max_usd, max_tokens))
        judgment = decide(target_to_show(target, workspace, settings), text, routes, warn)
        record = {"mode": mode, "verified": False, "answer": judgment.answer, "shown": judgment.shown}
        show(lambda: record | judgment.receipt.as_json(), lambda: _judgment_lines(judgment), json=json)
        return _exit_status(judgment.receipt)
    # A question has no use for these slow imports.
    from ousast.cli.audit import audit
    from ousast.cli.fix import fix

    if finding := _finding_to_fix(text, mode, target_to_show(target, workspace, settings)):
        if not model:
            raise UsageError("A fix needs a model. Name one with --model.")
        command = partial(fix, finding, check=None, branches=gate.BRANCHES[mode])
    else:
        command = partial(audit, wall=wall)
    return command(
        model=model,
        config=config,
        max_usd=max_usd,
        max_tokens=max_tokens,
        target=target,
        settings=settings,
        sandbox=sandbox,
        workspace=workspace,
        json=json,
    )


def _ask_for_mode() -> Mode:
    question = "\n".join(["The wording does not say which mode it needs.", *(f"  {m}: {s}" for m, s in _MODES.items())])
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{question}\nChoose one with --mode.")
    print(f"{question}\nWhich one? ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    for mode in _MODES:
        if answer and mode.startswith(answer):
            return mode
    raise UsageError("No mode was chosen, so nothing was done. Choose one with --mode.")


def _finding_to_fix(text: str, mode: Mode, target: Target) -> str | None:
    """Return the id of the finding to fix, or None for an audit. An order to fix never turns into an audit."""
    named = named_findings(Results(target, open_board(target)), text)
    if mode == "build" and not gate.orders_fix(text) and (gate.orders_audit(text) or not named):
        return None
    if len(named) != 1:
        raise UsageError(
            f"A fix is for one finding, and the text names {len(named) or 'none'}. Give an id that `ousast findings`"
            " lists, or ask about the code with --mode decide."
        )
    return named[0].id


def _judgment_lines(judgment: Judgment) -> Iterator[str]:
    if judgment.answer:
        yield "Judgment, not verified: a model read summaries and excerpts, and nothing was run."
        yield f"\n{judgment.answer}\n"
        yield f"It was shown: {', '.join(judgment.shown)}."
    else:
        yield f"No answer. {judgment.receipt.complaint or 'The reply was empty.'}"
    yield _bill(judgment.receipt)


def bulk_read(
    question: Annotated[str, "What to find out."],
    *files: Annotated[Path, "Text files. Their content goes to the model."],
    model: Annotated[str | None, "The model that reads, unless the config sets a cheap tier."] = None,
    max_usd: Annotated[float | None, f"Spend at most this many dollars. Default: {DEFAULT_USD}."] = None,
    max_tokens: Annotated[int | None, "Use at most this many tokens. An unpriced model needs this."] = None,
    config: ConfigOption = None,
    workspace: Annotated[
        Path | None, "Where the ledger is kept. Default: OUSAST_WORKSPACE, or ~/.local/state/ousast/bulk-read."
    ] = None,
    json: JsonOption = False,
) -> int:
    """Have a cheap model read files and answer one question, citing path:line."""
    _check_question(question)
    if not model:
        raise UsageError("Name a model with --model.")
    routes = reading_routes(load_config(config), model, Ceiling(max_usd, max_tokens))
    reading = BulkReading(question, files)
    place = workspace_apart(workspace, "bulk-read")
    # The Run needs a target. This name cannot clash, since no real target's name starts with a dot.
    receipt = run_questions(Target(place, ".read", place.root), routes, ModelJob.READ, reading.read, warn)
    record = {
        "answers": [{"chunk": chunk, "text": text} for chunk, text in reading.answers.items()],
        "chunks": len(reading.chunks),
        "chunks_read": reading.done,
        "stopped_before": reading.stopped_before,
    }
    show(lambda: record | receipt.as_json(), lambda: _reading_lines(reading, receipt), json=json)
    warn(f"Chunks read: {reading.done} of {len(reading.chunks)}. {_bill(receipt)}")
    return _exit_status(receipt)


def _reading_lines(reading: BulkReading, receipt: Receipt) -> Iterator[str]:
    yield from (f"== {chunk}\n{answer}" for chunk, answer in reading.answers.items())
    if reading.done and not reading.answers:
        yield "The model found nothing on this in what it read."
    if reading.stopped_before:
        yield f"[Stopped before {reading.stopped_before}. {receipt.complaint}]"
    elif not reading.chunks:
        yield "The files are empty."


def _check_question(text: str) -> None:
    if not 0 < len(text.strip()) <= _LONGEST_QUESTION:
        raise UsageError(f"Say what you want in 1 to {_LONGEST_QUESTION:,} characters.")


def _bill(receipt: Receipt) -> str:
    spend = receipt.spend
    usd = "no price" if spend.usd is None else spent_dollars(spend)
    return f"Run {receipt.run} on {receipt.model}: {spend.tokens:,} tokens, {usd}"


def _exit_status(receipt: Receipt) -> int:
    """Return 3 if the provider failed. Reaching a ceiling is a normal end."""
    return CannotRun.exit_status if receipt.stop_reason == "provider" else 0
