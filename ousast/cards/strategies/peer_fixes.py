"""Cards from the security fixes of other repositories, which the user names as peers of this one."""

import os
from collections.abc import Iterator
from pathlib import Path

from ousast.cards.draft import CardContext, CardDraft, Drafter, named
from ousast.cards.strategies.past_fixes import draft, lacks, look_alikes, namesakes_of, relevant, side
from ousast.errors import CannotRun, UsageError
from ousast.runners.runner import Runner
from ousast.source.caps import clip
from ousast.source.repository.history import Fix, fixes_in
from ousast.storage import digest, locked
from ousast.workspace.clone import Remote

_LEAST_SHARE_OF_NAMESAKE = 0.15
"""The least likeness, from 0 to 1, for a function that is named like one that another repository fixed.

A shared name alone is no evidence, since any two programs may have a function called `init`.
"""
_WIDTH = 300
_PATIENCE_SECONDS = 120
"""The time limit for fetching another repository. Agents wait for their cards meanwhile."""


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase = context.codebase
    for number, peer in enumerate(context.runner.settings.peers, 1):
        for fix, recency in relevant(codebase, _fixes_of(context, number, peer)):
            scores = {match: 20 * match.share for match in look_alikes(codebase, fix)}
            for match in namesakes_of(codebase, fix, side(codebase, fix, "-")):
                if match.share >= _LEAST_SHARE_OF_NAMESAKE and lacks(codebase, match, fix):
                    scores[match] = 10 + 20 * match.share
            for match, score in scores.items():
                ask = (
                    f"Another project fixed a bug in its {fix.function}. The code near line {match.line} of our"
                    f" {named(match.function)} resembles it, and lacks that fix."
                )
                yield draft(fix, match, score * recency, ask)


def _fixes_of(context: CardContext, number: int, peer: str) -> list[Fix]:
    runner, is_new = context.runner, peer not in context.peer_folders
    if is_new:
        context.peer_folders[peer] = _fetch(runner, number, peer)
    if not (folder := context.peer_folders[peer]):
        return []
    memo = runner.target.folder / "peers" / f"{digest(str(folder))[:12]}.json"
    history = fixes_in(folder, memo, runner.sandbox, in_c=context.codebase.is_c)
    if history.gap and is_new:
        _note(runner, number, f"{history.gap}.")
    return history.fixes


def _fetch(runner: Runner, number: int, peer: str) -> Path | None:
    """Return the folder of the peer's repository, after cloning or updating it if the peer is a URL."""
    kept, folder = runner.target.folder / "peers", runner.target.source / os.path.expanduser(peer)
    try:
        if not os.path.isdir(folder):
            remote = Remote.parse(peer)._replace(patience_seconds=_PATIENCE_SECONDS)
            folder = kept / digest(remote.url)[:12] / "clone"
            with locked(kept / "fetching.lock"):
                (remote.update if folder.exists() else remote.clone)(folder)
    except UsageError:
        _note(runner, number, "it is neither a folder nor a git URL.")
        return None
    except CannotRun as error:
        _note(runner, number, str(error))
    return folder if folder.exists() else None


def _note(runner: Runner, number: int, trouble: str) -> None:
    """Add a note for the user about trouble with a peer repository.

    The note gives the peer's position in the settings, and not its URL, which may hold a password.
    """
    settings_name = runner.target.settings_file.name
    runner.notes.append(f"Peer {number} in {settings_name}: {clip(' '.join(trouble.split()), _WIDTH)}")


DRAFTERS = (Drafter(_drafts, open_cards=12),)
