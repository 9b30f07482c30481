"""The review's Tasks: candidates for free, triage for little, then hunts and votes for what is left."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from ousast.agents.agent_pool import StopReason
from ousast.findings.leads import Lead, Leads, Standing
from ousast.learn.scoring import Scorer, Subject
from ousast.models.conversation import Finish
from ousast.models.failures import ContextOverflow, ProviderError
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.launch import Client, Kind, Launch
from ousast.models.ledger import LaunchRecord
from ousast.review import hunt, triage, votes
from ousast.review.case import Batch, Case, Tree, batches
from ousast.review.citations import relocate
from ousast.review.hunt import Opinion, Vote
from ousast.review.proving.prover import Prover
from ousast.review.workers import ModelRefused, Workers
from ousast.runs.units import Units
from ousast.source.redaction import masked_code
from ousast.storage import digest
from ousast.version import our_code

MADE_BY = tuple(
    f"review/{name}.py" for name in ("case", "citations", "funnel", "hunt", "prompt", "triage", "votes", "workers")
)
"""The code of ousast that shapes a review. A change to it makes the saved units stale."""

U = TypeVar("U", bound=Hashable)
R = TypeVar("R")


class FunnelContext(NamedTuple):
    """What the paid Tasks work with."""

    client: Client[Launch]
    run: str
    threads: int
    threat: str
    ending: threading.Event
    say: Callable[[str], None]
    prover: Prover


class Funnel:
    def __init__(self, tree: Tree, cases: Sequence[Case], leads: Leads, context: FunnelContext) -> None:
        self._tree = tree
        self._cases = [case for case in cases if tree.lines(case.lead.file)]  # No model reads an ignored file.
        self._leads = leads
        self._context = context
        self._units = Units.of(tree.target)
        self._seats = threading.Semaphore(context.threads)
        self._lock = threading.Lock()
        self._dropped: set[Case] = set()
        self._ballots: dict[Case, dict[ModelJob, Vote]] = {case: {} for case in cases}
        proven = context.prover.proven()
        for job in PASSES:
            stored = self._units.results(job, self._maker(job) if job in context.client.routes.tasks else None)
            cast = [(case, votes.restored(stored[case.content])) for case in cases if case.content in stored]
            # A proof lasts only while its testcase works, which a change in a caller can end.
            self._count(job, {case: vote for case, vote in cast if vote.opinion != Opinion.PROVEN or case in proven})

    def triage(self) -> StopReason | None:
        maker = self._maker(ModelJob.TRIAGE)
        stored = self._units.results(ModelJob.TRIAGE, maker)
        unvoted = [case for case in self._cases if not self._ballots[case]]
        self._drop({case: stored[case.content] for case in unvoted if case.content in stored})
        # What a stronger model has called a bug is not for a weaker one to drop.
        fresh = {case for case in unvoted if case.content not in stored and case.lead.standing is not Standing.REVIEWED}
        calls = [*_narrowed(batches(self._cases, triage.CASES_PER_CALL), fresh.__contains__)]

        def screen(batch: Batch) -> None:
            work = partial(triage.triage, tree=self._tree, cases=batch, threat=self._context.threat)
            self._buy(ModelJob.TRIAGE, batch, "decision", work, self._drop)

        return self._workers(lambda: calls, screen)

    def score(self, scorer: Scorer) -> StopReason | None:
        """Orders the hunts, and decides nothing."""
        maker = digest(scorer.key, self._models(ModelJob.SCORE))
        scores = self._units.results(ModelJob.SCORE, maker)

        def rate(case: Case) -> None:
            lead, code = case.lead, masked_code(self._tree.code(case.function))
            score = scorer.score(
                self._context.client, Subject(self._tree.target, lead.kind, lead.cwe, code, lead.offset)
            )
            if score is not None:
                scores[case.content] = score
                self._units.save(ModelJob.SCORE, maker, {case.content: score})

        fresh = [case for case in self._kept() if not self._ballots[case] and case.content not in scores]
        stop = self._workers(lambda: fresh, rate)
        self._cases.sort(key=lambda case: -scores.get(case.content, 0.5))
        return stop

    def hunt(self, job: ModelJob, more_may_come: Callable[[], bool]) -> StopReason | None:
        hunts = batches(self._kept(), hunt.CASES_PER_HUNT)

        def pending() -> Iterator[Batch]:
            with self._lock:
                return iter([*_narrowed(hunts, lambda case: votes.next_pass(self._ballots[case]) is job)])

        def examine(batch: Batch) -> None:
            context = self._context
            work = partial(
                hunt.hunt,
                tree=self._tree,
                cases=batch,
                prover=context.prover,
                threat=context.threat,
                stop=context.ending,
            )
            self._buy(job, batch, "launch", work, partial(self._count, job))

        return self._workers(pending, examine, more_may_come)

    def is_waiting_for(self, job: ModelJob) -> bool:
        """Whether a case still lacks this pass, or one before it."""
        needed = {votes.next_pass(self._ballots[case]) for case in self._kept()}
        return not needed.isdisjoint(PASSES[: PASSES.index(job) + 1])

    def _kept(self) -> list[Case]:
        return [case for case in self._cases if case not in self._dropped]

    def _workers(
        self, pending: Callable[[], Iterable[U]], do: Callable[[U], None], more_may_come: Callable[[], bool] = bool
    ) -> StopReason | None:
        workers = Workers(pending, do, more_may_come, self._context.ending, self._context.say)
        return workers.work(self._context.threads, self._seats)

    def _buy(
        self,
        job: ModelJob,
        batch: Batch,
        kind: Kind,
        work: Callable[[Launch], dict[Case, R]],
        take: Callable[[dict[Case, R]], None],
    ) -> None:
        """A unit that was cut short is asked again word for word, so the cache has all but the call in flight."""
        card = digest(*(case.content for case in batch))[:8]
        unit = f"{job} {card}"
        place = PASSES.index(job) if job in PASSES else 0
        sample, record = place + len(PASSES) * self._units.failures(unit), LaunchRecord(card=card)
        try:
            with self._context.client.launch(job, job, record, kind, sample) as launch:
                results = work(launch)
                self._units.save(job, self._maker(job), {case.content: result for case, result in results.items()})
                take(results)
                proven = self._context.prover.proven() if record.probes else {}
                record.findings = [case.lead.id for case in results if self._is_called_a_bug(case, job)]
                record.findings += dict.fromkeys(proven[case].id for case in results if case in proven)
        except (ProviderError, ContextOverflow):
            self._units.note_failure(unit)
            raise
        if len(results) < len(batch):
            self._units.note_failure(unit)
        if record.outcome == Finish.REFUSED:
            raise ModelRefused(f"{job}: the model refused to review {batch[0].lead.file}")

    def _is_called_a_bug(self, case: Case, job: ModelJob) -> bool:
        return job in self._ballots[case] and self._ballots[case][job].opinion is Opinion.BUG

    def _drop(self, reasons: dict[Case, str]) -> None:
        dropped = {case: why for case, why in reasons.items() if why}
        with self._lock:
            self._dropped.update(dropped)
        self._leads.save(case.lead._replace(standing=Standing.DROPPED, why=why) for case, why in dropped.items())

    def _count(self, job: ModelJob, cast: dict[Case, Vote]) -> None:
        with self._lock:
            for case, vote in cast.items():
                self._ballots[case][job] = vote
            decided = [case for case in cast if votes.next_pass(self._ballots[case]) is None]
        self._leads.save(map(self._decided, decided))

    def _decided(self, case: Case) -> Lead:
        ballot, lead = self._ballots[case], case.lead
        standing, vote = votes.outcome(ballot)
        return lead._replace(
            standing=standing,
            why=vote.why if vote else "",
            citations=tuple(relocate(vote.citations, self._tree.lines, lead.file)) if vote else (),
            votes=", ".join(ballot[job].opinion for job in PASSES if job in ballot),
            found_by="review",
            run=lead.run if standing is lead.standing else self._context.run,
        )

    def _maker(self, job: ModelJob) -> str:
        conversation = triage.new_conversation() if job is ModelJob.TRIAGE else hunt.new_conversation(can_probe=True)
        return digest(_code_version(), conversation.fingerprints[0], self._models(job), self._context.threat)

    def _models(self, job: ModelJob) -> str:
        return " ".join(f"{model.name} {model.id}" for model in self._context.client.routes.tasks[job].models)


def _narrowed(whole: Sequence[Batch], is_wanted: Callable[[Case], bool]) -> Iterator[Batch]:
    return filter(None, (tuple(filter(is_wanted, batch)) for batch in whole))


@cache
def _code_version() -> str:
    return digest(*our_code(*MADE_BY))
