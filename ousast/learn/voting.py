"""Samples of a model's verdict on one prompt, and the score that they make."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from ousast.models.conversation import Conversation, Finish, Reply, encode
from ousast.models.failures import ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch
from ousast.models.ledger import LaunchRecord
from ousast.models.responses import request_key
from ousast.storage import digest


class SampledVerdict(StrEnum):
    FLAWED = "flawed"
    SAFE = "safe"
    REFUSED = "refused"
    MALFORMED = "malformed"
    FAILED = "failed"
    """The provider gave no reply, so asking again may help."""


NO_VOTES = (SampledVerdict.REFUSED, SampledVerdict.MALFORMED, SampledVerdict.FAILED)


class Ballot(NamedTuple):
    vote: SampledVerdict
    request: str
    response: str
    """The digest of the request with its reply, or what went wrong if there is none."""


def decide(
    why: Annotated[str, "The deciding fact, in one sentence."],
    verdict: Annotated[Literal["flawed", "safe"], "On the candidate."],
) -> SampledVerdict:
    """Give your verdict."""
    return SampledVerdict(verdict)


def poll(client: Client[Launch], job: ModelJob, prefix: str, question: str, samples: Iterable[int]) -> list[Ballot]:
    """One after another, so that each can read its prompt from the provider's cache."""
    return [_ballot(client, job, prefix, question, sample) for sample in samples]


def score_of(ballots: Sequence[Ballot]) -> float | None:
    votes = [ballot.vote for ballot in ballots if ballot.vote not in NO_VOTES]
    return votes.count(SampledVerdict.FLAWED) / len(votes) if votes else None


def _ballot(client: Client[Launch], job: ModelJob, prefix: str, question: str, sample: int) -> Ballot:
    from ousast.agents import toolbox  # Slow to import.

    conversation = Conversation(prefix, [toolbox.specification(decide)])
    conversation.add_user(question)
    request = request_key(client.routes.tasks[job].model, conversation, sample)
    try:
        with client.launch(job, job, LaunchRecord(card=request), "decision", sample=sample) as launch:
            vote, reply = toolbox.ask_once(launch, conversation, decide, SampledVerdict.MALFORMED)
    except (ProviderError, ContextOverflow) as error:
        return Ballot(SampledVerdict.FAILED, request, str(error))
    vote = vote or (SampledVerdict.REFUSED if reply.finish is Finish.REFUSED else SampledVerdict.MALFORMED)
    return Ballot(vote, request, digest(request, _as_kept(reply)))


def _as_kept(reply: Reply) -> str:
    return encode(reply) if reply.finish is Finish.STOP else reply.finish
