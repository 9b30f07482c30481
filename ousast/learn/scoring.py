"""Scores a lead from 0 to 1, as the share of a model's answers that call it flawed. High scores are reviewed first."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from ousast.learn.examples import Excerpt
from ousast.learn.program import CompiledProgram, Question, write_question
from ousast.learn.similarity import Lexical, similarity_for
from ousast.learn.store import Store
from ousast.models.client import Client
from ousast.models.config import Config
from ousast.models.conversation import Conversation, Finish, Reply, encode
from ousast.models.failures import ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord
from ousast.models.responses import request_key
from ousast.storage import digest
from ousast.weaknesses import family_of
from ousast.workspace import Target, Workspace


class SampledVerdict(StrEnum):
    FLAWED = "flawed"
    SAFE = "safe"
    REFUSED = "refused"
    MALFORMED = "malformed"
    FAILED = "failed"
    """The provider gave no reply, so asking again may help."""


NO_VOTES = (SampledVerdict.REFUSED, SampledVerdict.MALFORMED, SampledVerdict.FAILED)


class SampledBallot(NamedTuple):
    """A ballot is the model's answer from one asking of whether some code is flawed."""

    vote: SampledVerdict
    request: str
    response: str
    """A hash of the request together with its reply, or the error message if there was no reply."""


def decide(
    why: Annotated[str, "The deciding fact, in one sentence."],
    verdict: Annotated[Literal["flawed", "safe"], "On the candidate."],
) -> SampledVerdict:
    """Give your verdict."""
    return SampledVerdict(verdict)


def poll(client: Client, job: ModelJob, prefix: str, question: str, samples: Iterable[int]) -> list[SampledBallot]:
    """Ask the model the question once for each number in `samples`.

    The calls go one after another, so that the later ones find the prompt in the provider's cache.
    """
    return [_ballot(client, job, prefix, question, sample) for sample in samples]


def score_of(ballots: Sequence[SampledBallot]) -> float | None:
    """Return the share of the votes that say `flawed`, or None if no ballot holds a vote."""
    votes = [ballot.vote for ballot in ballots if ballot.vote not in NO_VOTES]
    return votes.count(SampledVerdict.FLAWED) / len(votes) if votes else None


def _ballot(client: Client, job: ModelJob, prefix: str, question: str, sample: int) -> SampledBallot:
    from ousast.agents import toolbox  # It is slow to import.

    conversation = Conversation(prefix, [toolbox.specification(decide)])
    conversation.add_user(question)
    request = request_key(client.routes.tasks[job].model, conversation, sample)
    try:
        with client.launch(job, job, LaunchRecord(card=request), "decision", sample=sample) as launch:
            vote, reply = toolbox.ask_once(launch, conversation, decide, SampledVerdict.MALFORMED)
    except (ProviderError, ContextOverflow) as error:
        return SampledBallot(SampledVerdict.FAILED, request, str(error))
    vote = vote or (SampledVerdict.REFUSED if reply.finish is Finish.REFUSED else SampledVerdict.MALFORMED)
    return SampledBallot(vote, request, digest(request, _as_kept(reply)))


def _as_kept(reply: Reply) -> str:
    return encode(reply) if reply.finish is Finish.STOP else reply.finish


class Subject(NamedTuple):
    """A subject is the code of a lead that is to be scored."""

    repository: Target
    kind: str
    cwe: str
    code: str
    line_offset: int
    """The line that the lead is about, counted from 0 within `code`."""


class Scorer:
    """A scorer scores an audit's leads with the prompt that `ousast learn compile` chose. Threads may share it.

    Unlike an evaluation, it also shows the model solved examples from the lead's own repository, since those help most.
    """

    def __init__(self, store: Store, program: CompiledProgram, config: Config) -> None:
        self._prefix = program.prefix
        self._k = config.learn.k or program.k
        self._contrasts = config.learn.contrasts
        self._examples = store.examples()
        self._names = store.identities()
        self._similarity = similarity_for(config, store)
        self._lexical = Lexical()
        self.assignments = self._similarity.assignments
        """The embedding model, if any, that the Run needs besides the scoring model. It is unused with an agent CLI."""
        settings = f"{self._k} {self._contrasts} {self._similarity.name}"
        self.key = digest(program.id, settings, *(example.id for example in self._examples))
        """A hash that changes whenever the scoring prompt, the settings or the examples do."""

    def score(self, client: Client, subject: Subject) -> float | None:
        """Return the share of the model's answers that call the code flawed, or None if it gave no verdict."""
        name, excerpt = subject.repository.name, Excerpt.of(subject.code, subject.line_offset)
        candidate = Question(self._names.get(name, name), family_of(subject.kind, subject.cwe), excerpt)
        cannot_embed = self.assignments and client.routes.tasks[ModelJob.SCORE].model.cli
        similarity = self._lexical if cannot_embed else self._similarity
        try:
            similarity.prepare(client, [excerpt.text, *(example.excerpt.text for example in self._examples)])
        except ProviderError:
            return None
        question = write_question(self._prefix, candidate, self._examples, similarity.closeness, self._contrasts)
        return score_of(poll(client, ModelJob.SCORE, self._prefix, question, range(self._k)))


def open_scorer(workspace: Workspace, config: Config) -> Scorer | None:
    """Return a scorer with the latest prompt from `ousast learn compile`, or None if there is no such prompt."""
    if not Store.path(workspace).exists():
        return None
    store = Store(workspace)
    if programs := store.programs():
        return Scorer(store, programs[0], config)
    store.close()
    return None
