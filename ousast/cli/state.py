"""`ousast state`: work cards and recent activity, for users and their own agents.

`state note` and `state close` are agents' tools too, so they are in `tools.py`.
"""

from pathlib import Path
from typing import Annotated

from ousast.board import open_board
from ousast.cards import manual_claims
from ousast.cards.cards import Cards, briefing
from ousast.cards.strategy import strategy_named
from ousast.cli.options import (
    DEFAULT_AGENT,
    AgentOption,
    JsonOption,
    SandboxOption,
    SettingsOption,
    StrategyOption,
    TargetOption,
    WorkspaceOption,
)
from ousast.cli.output import print_json, print_lines, warn
from ousast.workspace import find_target


def show_recent(*, target: TargetOption = None, workspace: WorkspaceOption = None, json: JsonOption = False) -> int:
    """Show the ten latest findings, rejections, claims, notes and probes."""
    sections = manual_claims.recent(find_target(target, workspace))
    if json:
        print_json(sections)
    else:
        for name, rows in sections.items():
            print_lines([f"{name}:{'' if rows else ' none'}", *(f"  {row}" for row in rows)])
    return 0


def claim(
    *,
    agent: AgentOption = DEFAULT_AGENT,
    strategy: StrategyOption = None,
    target: TargetOption = None,
    settings: SettingsOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Lease the best open card for 30 minutes, or show the card that you hold."""
    chosen = find_target(target, workspace)
    board, pinned = open_board(chosen), strategy_named(strategy)
    cards = Cards(board)
    if not (card := cards.claim(agent, pinned)):
        from ousast.cli.targets import sandbox_for, target_to_run  # This import is slow, and seldom needed.

        manual_claims.write_cards(
            target_to_run(target, workspace, settings), sandbox_for(chosen, sandbox), warn, pinned
        )
        card = cards.claim(agent, pinned)
    if json:
        print_json(card and card._asdict() | {"brief": briefing(board, card)})
    else:
        print_lines([briefing(board, card) if card else manual_claims.why_none(cards, pinned)])
    return 0


def add_driver(
    file: Annotated[Path, "A libFuzzer driver in C or C++ that includes only public headers."],
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
) -> int:
    """Check your own fuzz driver, and add it to later audits."""
    # The other `state` commands must start without these imports.
    from ousast.cards.driver_admission import LARGEST_DRIVER, admission_for
    from ousast.cli.probe import probes_for
    from ousast.cli.targets import target_to_run
    from ousast.intake import opened
    from ousast.runners.harness import NATIVE

    with opened(file) as stream:
        source = stream.read(LARGEST_DRIVER + 1)
    chosen = target_to_run(target, workspace, settings)
    with probes_for(chosen, sandbox, runner=NATIVE, needs_harness=False) as probes:
        admission = admission_for(probes)
        assert admission
        _, message = admission.add(source)
    print_lines([message, "Audits fuzz it from now on, and `probe --harness` runs it."])
    return 0
