"""Puts examples to the model as if their labels were unknown, for as long as the budget lasts."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from ousast.learn.examples import Example
from ousast.learn.program import Question, write_question
from ousast.learn.scoring import SampledBallot, SampledVerdict, poll, score_of
from ousast.learn.similarity import Similarity, batches
from ousast.learn.store import PastCost, Store
from ousast.models.client import Client
from ousast.models.failures import BudgetExhausted, ProviderError
from ousast.models.jobs import ModelJob
from ousast.runs.limits import Stopper

T = TypeVar("T")
R = TypeVar("R")

_MOST_FAILURES_IN_A_ROW = 3


class Answered(NamedTuple):
    example: Example
    ballots: list[SampledBallot]

    @property
    def score(self) -> float | None:
        return score_of(self.ballots)


class Examiner:
    """An examiner asks the model about many examples in parallel. If it has to give up, it records why in `stopper`."""

    def __init__(self, client: Client, stopper: Stopper, store: Store, similarity: Similarity, at_once: int) -> None:
        self.client = client
        self.stopper = stopper
        self.similarity = similarity
        self._store = store
        self._at_once = at_once
        self._failures = 0

    @property
    def model_name(self) -> str:
        return self.client.routes.tasks[ModelJob.LEARN].model.name

    def embed(self, examples: Iterable[Example]) -> None:
        """Compute the examples' embeddings, which are used to find similar examples.

        The work is done in batches, so that an interruption need not wait for all of it.
        """
        texts = [example.excerpt.text for example in examples]
        self.each(partial(self.similarity.prepare, self.client), batches(texts))
        if self.stopper.reason:
            self.stopper.ending.set()

    def ask(
        self, prefix: str, example: Example, pool: Sequence[Example], contrasts: int, samples: Iterable[int]
    ) -> Answered:
        """Ask the model whether the example is flawed, once for each number in `samples`.

        Raise ProviderError if any call got no reply, since a later run may still get that reply.
        """
        candidate = Question(example.repository, example.family, example.excerpt)
        question = write_question(prefix, candidate, pool, self.similarity.closeness, contrasts)
        ballots = poll(self.client, ModelJob.LEARN, prefix, question, samples)
        if failed := next((ballot for ballot in ballots if ballot.vote is SampledVerdict.FAILED), None):
            raise ProviderError(failed.response)
        return Answered(example, ballots)

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Run `work` on the items in parallel, and return the results in order.

        Failed or skipped items are left out.
        """

        def attempt(item: T) -> list[R]:
            if self.stopper.ending.is_set() or self._failures >= _MOST_FAILURES_IN_A_ROW:
                return []
            try:
                result = work(item)
            except BudgetExhausted as error:
                self.stopper.note_failure(error)
                self.stopper.ending.set()
            except ProviderError as error:
                self.stopper.note_failure(error)
                self._failures += 1
            except BaseException:
                self.stopper.ending.set()
                raise
            else:
                self._failures = 0
                return [result]
            return []

        with ThreadPoolExecutor(self._at_once) as threads:
            return [result for results in threads.map(attempt, items) for result in results]

    def past_costs(self, ballots: Iterable[SampledBallot]) -> list[PastCost | None]:
        """Return what each reply cost in the Run that paid for it, which may be an earlier Run."""
        self.keep_costs()
        return [self._store.past_cost(ballot.request) for ballot in ballots]

    def keep_costs(self) -> None:
        self._store.keep_costs(self.client.ledger.units(with_unsettled=False))
