"""`ousast state`: the board, for people and for agents of their own."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ousast.board import open_board
from ousast.cards import manual_claims
from ousast.cards.briefing import briefing
from ousast.cards.cards import Cards
from ousast.cards.recent import recent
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
from ousast.cli.output import print_json, print_lines
from ousast.workspace import find_target

if TYPE_CHECKING:
    from ousast.findings.probes import ProbeService


def show_recent(*, target: TargetOption = None, workspace: WorkspaceOption = None, json: JsonOption = False) -> int:
    """The ten latest findings, rejections, claims, notes and probes."""
    sections = recent(find_target(target, workspace))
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
    """Lease the best open card for 30 minutes, or show the one that is held."""
    chosen = find_target(target, workspace)
    board, pinned = open_board(chosen), strategy_named(strategy)

    def open_probes() -> AbstractContextManager["ProbeService"]:
        # These are slow to import, and seldom needed.
        from ousast.cli.opening import probes_for
        from ousast.cli.targets import target_to_run

        return probes_for(target_to_run(target, workspace, settings), sandbox)

    card = manual_claims.claim(chosen, Cards(board), agent, pinned, open_probes)
    if json:
        print_json(card and card._asdict() | {"brief": briefing(board, card)})
    else:
        print_lines([briefing(board, card) if card else manual_claims.why_none(Cards(board), pinned)])
    return 0
