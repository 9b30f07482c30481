"""`ousast state`: the board, for people and for agents of their own."""

from ousast.board.briefing import briefing
from ousast.board.cards import Cards
from ousast.board.recent import recent
from ousast.board.schema import open_board
from ousast.board.strategies import Strategy, strategy_named
from ousast.cli.options import (
    DEFAULT_AGENT,
    AgentOption,
    JsonOption,
    SandboxOption,
    StrategyOption,
    TargetOption,
    WorkspaceOption,
)
from ousast.cli.output import print_json, print_lines
from ousast.workspace import Target, find_target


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
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Lease the best open card for 30 minutes, or show the one that is held."""
    chosen = find_target(target, workspace)
    board, pinned = open_board(chosen), strategy_named(strategy)
    card = Cards(board).claim(agent, pinned)
    if not card and (chosen.folder / "corpus").exists():
        _deal(chosen, sandbox)
        card = Cards(board).claim(agent, pinned)
    if json:
        print_json(card and card._asdict() | {"brief": briefing(board, card)})
    else:
        print_lines([briefing(board, card) if card else _why_none(Cards(board), pinned)])
    return 0


def _why_none(cards: Cards, pinned: Strategy | None) -> str:
    if pinned and (left := cards.left()):
        return f"No {pinned} card is open. Open: {', '.join(f'{count} {name}' for name, count in left.items())}."
    return "No card is open. They come from the coverage of an audit."


def _deal(target: Target, sandbox: str) -> None:
    # Claiming a card that is already there needs none of these.
    from ousast.board.dealing.dealer import Dealer
    from ousast.board.workshop import Workshop
    from ousast.cli.bench import bench_for

    with bench_for(target, sandbox) as bench:
        if bench.coverage.total():
            Dealer(Workshop(bench)).deal()
