"""Cards from the security fixes of other repositories, which the user names as peers of this one."""

import os
from collections.abc import Iterator

from ousast.cards.draft import CardContext, CardDraft, named
from ousast.cards.strategies import fixes
from ousast.clone import Remote
from ousast.errors import CannotRun, UsageError
from ousast.findings.probes import ProbeService
from ousast.source.caps import clip
from ousast.source.history import Fix, fixes_in
from ousast.storage import digest, locked

_LEAST_SHARE_OF_NAMESAKE = 0.15
"""Any two programs may have a function called `init`."""
_WIDTH = 300
_PATIENCE_SECONDS = 120
"""The agents wait for their cards meanwhile."""


def drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase, probes = context.codebase, context.admission.probes
    for number, peer in enumerate(probes.runner.settings.peers, 1):
        for fix, recency in fixes.telling(_fixes_of(probes, number, peer)):
            scores = {match: 20 * match.share for match in fixes.look_alikes(codebase, fix)}
            for match in fixes.namesakes_of(codebase, fix, fixes.side(fix, "-")):
                if match.share >= _LEAST_SHARE_OF_NAMESAKE and fixes.lacks(codebase, match, fix):
                    scores[match] = 10 + 20 * match.share
            for match, score in scores.items():
                ask = (
                    f"Another project fixed a bug in its {fix.function}. The code near line {match.line} of our"
                    f" {named(match.function)} resembles it, and lacks that fix."
                )
                yield fixes.draft(fix, match, score * recency, ask)


def _fixes_of(probes: ProbeService, number: int, peer: str) -> list[Fix]:
    """A peer is known by its number in messages, since a URL may hold a password."""

    def note(trouble: object) -> None:
        probes.runner.notes.append(
            f"Peer {number} in {probes.target.settings_file.name}: {clip(' '.join(str(trouble).split()), _WIDTH)}"
        )

    kept, folder = probes.target.folder / "peers", probes.target.source / os.path.expanduser(peer)
    try:
        if not os.path.isdir(folder):
            remote = Remote.parse(peer)._replace(patience_seconds=_PATIENCE_SECONDS)
            folder = kept / digest(remote.url)[:12] / "clone"
            with locked(kept / "fetching.lock"):
                (remote.update if folder.exists() else remote.clone)(folder)
    except UsageError:
        note("it is neither a folder nor a git URL.")
        return []
    except CannotRun as error:
        note(error)
        if not folder.exists():
            return []
    history = fixes_in(folder, kept / f"{digest(str(folder))[:12]}.json", probes.runner.sandbox)
    if history.gap:
        note(f"{history.gap}.")
    return history.fixes
