"""Two of three decide, and a third vote is asked for only where it can."""

from collections import Counter
from collections.abc import Mapping

from ousast.findings.leads import Citation, Standing
from ousast.models.jobs import PASSES, ModelJob
from ousast.review.hunt import Opinion, Vote

Ballot = Mapping[ModelJob, Vote]

_STANDINGS = {Opinion.BUG: Standing.REVIEWED, Opinion.SAFE: Standing.CLEARED}


def is_proven(ballot: Ballot) -> bool:
    return any(vote.opinion is Opinion.PROVEN for vote in ballot.values())


def next_pass(ballot: Ballot) -> ModelJob | None:
    """Pass b waits for pass a, so that it finds the same prompt in the provider's cache."""
    if is_proven(ballot):
        return None
    for job in PASSES[:2]:
        if job not in ballot:
            return job
    is_disputed = ballot[ModelJob.HUNT_A].opinion != ballot[ModelJob.HUNT_B].opinion
    return ModelJob.HUNT_C if is_disputed and ModelJob.HUNT_C not in ballot else None


def outcome(ballot: Ballot) -> tuple[Standing, Vote | None]:
    """And the first vote of the winning side. Only for a ballot that needs no further pass."""
    if is_proven(ballot):
        return Standing.PROVEN, None
    ((opinion, count),) = Counter(vote.opinion for vote in ballot.values()).most_common(1)
    if count < 2 or opinion not in _STANDINGS:
        return Standing.UNDECIDED, None
    return _STANDINGS[opinion], next(vote for vote in ballot.values() if vote.opinion is opinion)


def restored(stored: tuple[str, str, list[tuple[str, int, str]]]) -> Vote:
    opinion, why, citations = stored
    return Vote(Opinion(opinion), why, tuple(map(Citation._make, citations)))
