"""The investigation in a real audit by a copy of the peer."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.contestants import Peer
from benchmarks.investigation import steps
from benchmarks.investigation.peer_protocol import CARD_PART, SLUG
from benchmarks.investigation.tally import Dialogue, compact
from benchmarks.script import CHECKOUT
from ousast.errors import CannotRun
from ousast.storage import write_atomically

_SHORT_PATH = "/peer"
_SETTINGS = f"""\
target = "{SLUG}"
asan_bin = "build-asan/show"
is_browser = "0"
threat_model.attacker_controls = ["bytes"]
sanitizer.enabled = ["asan"]
"""


def investigate(original: Path, python: Path, folder: Path) -> list[Dialogue]:
    """The agent's session, and then each call that the triage of its crash made."""
    checkout, log = folder / "checkout", folder / "calls.jsonl"
    _install(original, checkout)
    fake = shlex.join([sys.executable, "-m", "benchmarks.investigation.fake_codex", str(checkout), str(log)])
    peer = Peer(checkout, folder, python, codex=f'cd {shlex.quote(str(CHECKOUT))} && exec {fake} "$@"')
    peer.run("audit", "--target", SLUG, "--backend", "codex", "1").checked(0, "crashes promoted=1")
    # Its prompts and tools repeat the checkout's path, which should not count against it.
    calls = [json.loads(line) for line in log.read_text().replace(str(checkout), _SHORT_PATH).splitlines()]
    sessions = [position for position, call in enumerate(calls) if call["turns"]]
    if len(sessions) != 1:
        raise CannotRun(f"The peer should have had one session, but had {len(sessions)}.")
    session, *triage = calls[sessions[0] :]
    standing, heading, card = session["prompt"].partition(CARD_PART)
    turns = [("shell" + compact({"command": command}), output) for command, output in session["turns"]]
    return [
        Dialogue([standing], heading + card, turns),
        *(Dialogue([], call["prompt"], [(call["answer"], "")]) for call in triage),
    ]


def _install(original: Path, checkout: Path) -> None:
    """A copy of the peer whose only target is our sample."""
    shutil.copytree(original, checkout, symlinks=True, ignore=shutil.ignore_patterns(".git", "targets", "output"))
    target = shutil.copytree(steps.SOURCE, checkout / "targets" / SLUG)
    subprocess.run("mkdir build-asan && clang -g -fsanitize=address *.c -o build-asan/show", shell=True, cwd=target)
    write_atomically(checkout / "output" / SLUG / "target.toml", _SETTINGS)
