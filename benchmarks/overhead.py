"""Counts the tokens and dollars of one scripted investigation, through ousast and through TokenFuzz.

This measures overhead, not skill. --peer is a checkout, which is copied and left as it was.
Both tools run with no network but loopback, and with an empty environment.
"""

import argparse
import tempfile

from benchmarks.beside_peer import again_without_network, peer_parser, publish, setting
from benchmarks.contestants import Ours
from benchmarks.investigation import our_side, peer_side, steps
from benchmarks.investigation.tally import PRICED_AS, list_price, tokens, totals
from benchmarks.script import exit_with

CODEX_TOKENS = 9_931
"""Codex's own system text and tool schemas, as shipped. Measured apart: no real agent CLI runs here."""


def measure(arguments: argparse.Namespace) -> dict[str, object]:
    contestant = Ours(arguments.scratch / "ours", steps.SOURCE, None)
    contestant.audit("--wall=20s")
    session, shape = our_side.investigate(contestant)
    ours = totals([session])
    peer_session, *triage = peer_side.investigate(arguments.peer, arguments.peer_python, arguments.scratch / "peer")

    def beside_ours(peer: dict[str, float]) -> dict[str, float]:
        compared = ("prompt_tokens", "usd_cold", "usd_warm")
        return peer | {f"{figure}_times": round(peer[figure] / ours[figure], 1) for figure in compared}

    return setting(arguments.peer) | {
        "price": {"model": PRICED_AS, **list_price()},
        "ours": shape | ours,
        "peer_parts": {
            "first_prompt_tokens": peer_session.first_request,
            "tool_output_tokens": [tokens(told) for _, told in peer_session.turns[:-1]],
            "triage_prompt_tokens": [call.first_request for call in triage],
            "cli_tokens": CODEX_TOKENS,
        },
        "peer_without_cli": beside_ours(totals([peer_session, *triage])),
        "peer_with_cli": beside_ours(totals([peer_session, *triage], CODEX_TOKENS)),
    }


def main() -> int:
    arguments = peer_parser(__doc__, "overhead").parse_args()
    if not arguments.scratch:
        with tempfile.TemporaryDirectory(prefix="overhead-") as scratch:
            return again_without_network(scratch, [])
    publish(measure(arguments), arguments.record)
    return 0


if __name__ == "__main__":
    exit_with(main)
