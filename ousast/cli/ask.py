"""`ousast ask`."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from ousast.audit.ask import gate
from ousast.audit.ask.deciding import UNDER_TOKENS, Judgment, decide, deciding_routes
from ousast.audit.ask.digests import named_items
from ousast.audit.ask.gate import Mode
from ousast.board import open_board
from ousast.cli.audit import audit
from ousast.cli.fix import fix
from ousast.cli.options import ConfigOption, JsonOption, SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import show, warn
from ousast.cli.questions import bill, check_question, exit_status
from ousast.cli.targets import target_to_show
from ousast.errors import UsageError
from ousast.findings.results import Results
from ousast.models.ceiling import Ceiling
from ousast.models.config import load_config
from ousast.workspace import Target

_MODES: dict[Mode, str] = {
    "decide": f"one judge pass, under {UNDER_TOKENS:,} tokens",
    "patch": f"a fix for one finding, with {gate.BRANCHES['patch']} branches",
    "build": f"a full audit, or a fix with {gate.BRANCHES['build']} branches",
}


def ask(
    text: Annotated[str, "A question about the code or a finding, or an order to fix or to audit."],
    *,
    mode: Annotated[Mode | None, "Default: the smallest that can serve the text."] = None,
    model: Annotated[str | None, "A model from the config, or a well-known id. Without it, none is used."] = None,
    max_usd: Annotated[float | None, "A ceiling in dollars."] = None,
    max_tokens: Annotated[int | None, f"A ceiling in tokens. A question stays under {UNDER_TOKENS:,} anyway."] = None,
    wall: Annotated[str | None, "If it comes to an audit, how long that runs: 90s, 20m, 1h30m."] = None,
    target: TargetOption = None,
    settings: SettingsOption = None,
    config: ConfigOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Serve a request in the smallest mode that can: decide, patch or build. It never moves up on its own."""
    check_question(text)
    mode = mode or gate.smallest_mode(text) or _ask_user()
    warn(f"Mode: {mode} ({_MODES[mode]})")
    if mode == "decide":
        if not model:
            raise UsageError("A question needs a model. Name one with --model.")
        routes = deciding_routes(load_config(config), model, Ceiling(max_usd, max_tokens))
        judgment = decide(target_to_show(target, workspace, settings), text, routes, warn)
        record = {"mode": mode, "verified": False, "answer": judgment.answer, "shown": judgment.shown}
        show(lambda: record | judgment.receipt.as_json(), lambda: _lines(judgment), json=json)
        return exit_status(judgment.receipt)
    if finding := _to_fix(text, mode, target_to_show(target, workspace, settings)):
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


def _ask_user() -> Mode:
    doubt = "\n".join(["The wording does not say which mode it needs.", *(f"  {m}: {s}" for m, s in _MODES.items())])
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{doubt}\nChoose one with --mode.")
    print(f"{doubt}\nWhich one? ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    for mode in _MODES:
        if answer and mode.startswith(answer):
            return mode
    raise UsageError("No mode was chosen, so nothing was done. Choose one with --mode.")


def _to_fix(text: str, mode: Mode, target: Target) -> str | None:
    """The finding's id, or None for an audit. A fix that names no finding does not grow into an audit."""
    named = named_items(Results(target, open_board(target)), text)
    if mode == "build" and not gate.orders_fix(text) and (gate.orders_audit(text) or not named):
        return None
    if len(named) != 1:
        raise UsageError(
            f"A fix is for one finding, and the text names {len(named) or 'none'}. Give an id that `ousast findings`"
            " lists, or ask about the code with --mode decide."
        )
    return named[0].id


def _lines(judgment: Judgment) -> Iterator[str]:
    if judgment.answer:
        yield "Judgment, not verified: a model read digests, and nothing was run."
        yield f"\n{judgment.answer}\n"
        yield f"It was shown: {', '.join(judgment.shown)}."
    else:
        yield f"No answer. {judgment.receipt.complaint or 'The reply was empty.'}"
    yield bill(judgment.receipt)
