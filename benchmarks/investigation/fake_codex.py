"""Stands in for `codex` in the peer's audit: plays the agent, answers the triage, and logs both.

Arguments: the peer's checkout, the log, and then whatever the peer gives to `codex`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.investigation import peer_protocol


def main(checkout: str, log: str, *arguments: str) -> None:
    if "exec" not in arguments:
        print("codex-cli 0.200.0")
        return
    prompt, turns = sys.stdin.read(), list[tuple[str, str]]()

    def shell(command: str) -> str:
        result = subprocess.run(
            ["bash", "-c", command], cwd=checkout, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        turns.append((command, result.stdout))
        return result.stdout

    if preflight := re.search(r"printf %s (AGENT_PREFLIGHT_OK_\w+) > (\S+)", prompt):
        answer = preflight[1]
        Path(preflight[2]).write_text(answer)
    elif peer_protocol.CARD_PART in prompt:
        peer_protocol.investigate(prompt, shell)
        answer = "Done."
    else:
        answer = json.dumps(peer_protocol.triage_answer(prompt))
    with Path(log).open("a") as calls:
        print(json.dumps({"prompt": prompt, "turns": turns, "answer": answer}), file=calls)
    events = (
        {"type": "thread.started", "thread_id": "fake"},
        {"type": "item.completed", "item": {"id": "answer", "type": "agent_message", "text": answer}},
        {"type": "turn.completed", "usage": {"input_tokens": 1, "cached_input_tokens": 0, "output_tokens": 1}},
    )
    print(*map(json.dumps, events), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
