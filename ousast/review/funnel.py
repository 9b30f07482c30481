"""The steps of the review that call models: dropping plainly safe leads, ordering the rest, and voting on them."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from ousast.agents.agent_pool import StopReason
from ousast.findings.leads import Leads
from ousast.learn.scoring import Scorer, Subject
from ousast.models.client import Client, Launch, LaunchKind
from ousast.models.conversation import Finish
from ousast.models.failures import ContextOverflow, ProviderError
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.ledger import LaunchRecord
from ousast.review import hunt, triage
from ousast.review.hunt import Ballot, Opinion, Vote
from ousast.review.prompt import Batch, batches
from ousast.review.proving.prover import Prover
from ousast.review.tree import Tree
from ousast.review.workers import ModelRefused, Workers
from ousast.runs.units import Units
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.source.privacy.secrets import masked_code
from ousast.storage import digest
from ousast.text import Say
from ousast.version import our_code

MADE_BY = tuple(f"review/{name}.py" for name in ("funnel", "hunt", "prompt", "tree", "triage", "workers"))
"""The files of ousast that shape a review. If one changes, saved votes and triage results are not reused."""

U = TypeVar("U", bound=Hashable)
R = TypeVar("R")


class FunnelContext(NamedTuple):
    client: Client
    run: str
    threads: int
    threat: str
    ending: threading.Event
    say: Say
    prover: Prover


class Funnel:
    """Takes leads through triage, scoring and voting, reusing the saved results of earlier Runs.

    Each of those methods returns why it stopped early, or None if it finished.
    """

    def __init__(self, tree: Tree, leads: Sequence[Lead], store: Leads, context: FunnelContext) -> None:
        self._tree = tree
        self._leads = [lead for lead in leads if tree.lines(lead.file)]  # No model reads an ignored file.
        self._store = store
        self._context = context
        self._units = Units.of(tree.target)
        self._slots = threading.Semaphore(context.threads)
        self._lock = threading.Lock()
        self._dropped: set[Lead] = set()
        self._ballots = {lead: Ballot() for lead in leads}
        proven = context.prover.proven()
        for job in PASSES:
            stored = self._units.results(job, self._maker(job) if job in context.client.routes.tasks else None)
            cast = [(lead, Vote.restored(stored[lead.content])) for lead in leads if lead.content in stored]
            # A proof lasts only while its testcase works, which a change in a caller can end.
            self._count(job, {lead: vote for lead, vote in cast if vote.opinion != Opinion.PROVEN or lead in proven})

    def triage(self) -> StopReason | None:
        maker = self._maker(ModelJob.TRIAGE)
        stored = self._units.results(ModelJob.TRIAGE, maker)
        unvoted = [lead for lead in self._leads if not self._ballots[lead]]
        self._drop({lead: stored[lead.content] for lead in unvoted if lead.content in stored})
        # Triage's cheap model may not drop a lead that the hunts have called a bug.
        fresh = {lead for lead in unvoted if lead.content not in stored and lead.status is not LeadStatus.REVIEWED}
        calls = [*_narrowed(batches(self._leads, triage.LEADS_PER_CALL), fresh.__contains__)]

        def screen(batch: Batch) -> None:
            work = partial(triage.triage, tree=self._tree, leads=batch, threat=self._context.threat)
            self._ask_model(ModelJob.TRIAGE, batch, "decision", work, self._drop)

        return self._workers(lambda: calls, screen, more_may_come=lambda: False)

    def score(self, scorer: Scorer) -> StopReason | None:
        """Sort the leads by the score that `ousast learn` has tuned. This only changes which are voted on first."""
        maker = digest(scorer.key, self._models(ModelJob.SCORE))
        scores = self._units.results(ModelJob.SCORE, maker)

        def rate(lead: Lead) -> None:
            code = masked_code(self._tree.code(lead.definition))
            subject = Subject(self._tree.target, lead.kind, lead.cwe, code, lead.offset)
            if (score := scorer.score(self._context.client, subject)) is not None:
                scores[lead.content] = score
                self._units.save(ModelJob.SCORE, maker, {lead.content: score})

        fresh = [lead for lead in self._kept() if not self._ballots[lead] and lead.content not in scores]
        stop = self._workers(lambda: fresh, rate, more_may_come=lambda: False)
        self._leads.sort(key=lambda lead: -scores.get(lead.content, 0.5))
        return stop

    def hunt(self, job: ModelJob, more_may_come: Callable[[], bool]) -> StopReason | None:
        context, hunts = self._context, batches(self._kept(), hunt.LEADS_PER_HUNT)

        def pending() -> Iterator[Batch]:
            with self._lock:
                return iter([*_narrowed(hunts, lambda lead: self._ballots[lead].next_pass() is job)])

        def examine(batch: Batch) -> None:
            def work(launch: Launch) -> dict[Lead, Vote]:
                return hunt.hunt(launch, self._tree, batch, context.prover, context.threat, context.ending)

            self._ask_model(job, batch, "launch", work, partial(self._count, job))

        return self._workers(pending, examine, more_may_come)

    def is_waiting_for(self, job: ModelJob) -> bool:
        """Return whether any lead still needs a vote in this round of voting, or in an earlier round."""
        needed = {self._ballots[lead].next_pass() for lead in self._kept()}
        return not needed.isdisjoint(PASSES[: PASSES.index(job) + 1])

    def _kept(self) -> list[Lead]:
        return [lead for lead in self._leads if lead not in self._dropped]

    def _workers(
        self, pending: Callable[[], Iterable[U]], do: Callable[[U], None], more_may_come: Callable[[], bool]
    ) -> StopReason | None:
        workers = Workers(pending, do, more_may_come, self._context.ending, self._context.say)
        return workers.work(self._context.threads, self._slots)

    def _ask_model(
        self,
        job: ModelJob,
        batch: Batch,
        kind: LaunchKind,
        work: Callable[[Launch], dict[Lead, R]],
        take: Callable[[dict[Lead, R]], None],
    ) -> None:
        """Run `work` on one batch of leads in one model conversation, save its results, and pass them to `take`.

        If it is interrupted, a later Run sends identical requests. The response cache then answers the calls that had
        finished, so they are not paid for again.
        """
        card = digest(*(lead.content for lead in batch))[:8]
        unit = f"{job} {card}"
        # Each pass, and each retry after a failure, is a new sample, so that the cache does not repeat an answer.
        place = PASSES.index(job) if job in PASSES else 0
        sample, record = place + len(PASSES) * self._units.failures(unit), LaunchRecord(card=card)
        try:
            with self._context.client.launch(job, job, record, kind, sample) as launch:
                results = work(launch)
                self._units.save(job, self._maker(job), {lead.content: result for lead, result in results.items()})
                take(results)
                proven = self._context.prover.proven() if record.probes else {}
                record.findings = [lead.id for lead in results if self._is_called_a_bug(lead, job)]
                record.findings += dict.fromkeys(proven[lead].id for lead in results if lead in proven)
        except (ProviderError, ContextOverflow):
            self._units.note_failure(unit)
            raise
        if len(results) < len(batch):
            self._units.note_failure(unit)
        if record.outcome == Finish.REFUSED:
            raise ModelRefused(f"{job}: the model refused to review {batch[0].file}")

    def _is_called_a_bug(self, lead: Lead, job: ModelJob) -> bool:
        return job in self._ballots[lead] and self._ballots[lead][job].opinion is Opinion.BUG

    def _drop(self, reasons: dict[Lead, str]) -> None:
        dropped = {lead: why for lead, why in reasons.items() if why}
        with self._lock:
            self._dropped.update(dropped)
        self._store.save(lead._replace(status=LeadStatus.DROPPED, why=why) for lead, why in dropped.items())

    def _count(self, job: ModelJob, cast: dict[Lead, Vote]) -> None:
        """Add one round's votes to each lead's ballot, and store the outcome of the leads that need no more votes."""
        with self._lock:
            for lead, vote in cast.items():
                self._ballots[lead][job] = vote
            decided = [lead for lead in cast if self._ballots[lead].next_pass() is None]
        self._store.save(map(self._decided, decided))

    def _decided(self, lead: Lead) -> Lead:
        ballot = self._ballots[lead]
        status, vote = ballot.outcome()
        return lead._replace(
            status=status,
            why=vote.why if vote else "",
            citations=tuple(self._tree.relocate(vote.citations, lead.file)) if vote else (),
            votes=", ".join(ballot[job].opinion for job in PASSES if job in ballot),
            found_by="review",
            run=lead.run if status is lead.status else self._context.run,
        )

    def _maker(self, job: ModelJob) -> str:
        """Return the key under which this job's results are saved.

        It is a hash of all that shapes them: ousast's code, the prompt, the models and the user's threat model.
        """
        conversation = triage.new_conversation() if job is ModelJob.TRIAGE else hunt.new_conversation(can_probe=True)
        return digest(_code_version(), conversation.fingerprints[0], self._models(job), self._context.threat)

    def _models(self, job: ModelJob) -> str:
        return " ".join(f"{model.name} {model.id}" for model in self._context.client.routes.tasks[job].models)


def _narrowed(whole: Sequence[Batch], is_wanted: Callable[[Lead], bool]) -> Iterator[Batch]:
    """Return the batches with only the wanted leads in them, and without those that are then empty."""
    return filter(None, (tuple(filter(is_wanted, batch)) for batch in whole))


@cache
def _code_version() -> str:
    return digest(*our_code(*MADE_BY))
