"""Times claiming a card and `show-recent` beside TokenFuzz, turn about in one run, on a small board and a huge one.

--peer is a checkout as for beside_peer, and is left as it was.
"""

import argparse
import itertools
from collections.abc import Callable
from statistics import median

from benchmarks.beside_peer import (
    FEWEST_RUNS,
    Side,
    add_runs,
    compared,
    peer_parser,
    publish,
    run_isolated,
    setting,
    turn_about,
)
from benchmarks.contestants import Ours, Peer
from benchmarks.made_up_boards import fill_ours, fill_peer
from benchmarks.script import exit_with

ROWS = {"small": 50, "large": 100_000}


def races(size: str, peer: Peer, arguments: argparse.Namespace) -> dict[str, object]:
    ours = Ours(arguments.scratch / f"ours-{size}", peer.target, None)
    fill_ours(ours, peer.target, ROWS[size])
    fill_peer(peer, ROWS[size])
    # An agent that holds a card would only be shown it again.
    new_agents = itertools.count(2)
    commands: dict[str, Callable[[Side], float]] = {
        "claim": lambda side: side.claim(next(new_agents)),
        "show_recent": lambda side: side.show_recent(),
    }
    figures: dict[str, object] = {"rows_of_each_kind": ROWS[size]}
    for name, timed in commands.items():
        seconds = turn_about(timed, ours, peer, arguments.runs)
        figures[name] = compared(f"{name}_{size}", median(seconds[ours]), median(seconds[peer]))
    return figures


def main() -> int:
    parser = peer_parser(__doc__, "board")
    add_runs(parser)
    arguments = parser.parse_args()
    if arguments.runs > ROWS["small"]:
        parser.error(f"Each run takes a card, and the small board has {ROWS['small']}.")
    if not arguments.scratch:
        return run_isolated(arguments.peer)
    peer = Peer(arguments.peer, arguments.scratch / "peer", arguments.peer_python)
    figures = setting(arguments.peer) | {"runs": arguments.runs} | {size: races(size, peer, arguments) for size in ROWS}
    publish(figures, arguments.record if arguments.runs >= FEWEST_RUNS else None)
    return 0


if __name__ == "__main__":
    exit_with(main)
