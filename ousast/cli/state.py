"""`ousast state`: the board, for people and for agents of their own."""

from ousast.board.cards import Cards
from ousast.board.recent import recent
from ousast.board.schema import open_board
from ousast.cli.options import JsonOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines
from ousast.cli.tools import DEFAULT_AGENT, AgentOption
from ousast.workspace import find_target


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
    target: TargetOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Lease the best open card for 30 minutes, or show the one that is held."""
    cards = Cards(open_board(find_target(target, workspace)))
    card = cards.claim(agent)
    if json:
        print_json(card and card._asdict() | {"brief": cards.briefing(card)})
    else:
        print_lines([cards.briefing(card) if card else "No card is open. An audit deals them from its coverage."])
    return 0
