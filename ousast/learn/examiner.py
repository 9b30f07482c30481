"""Puts examples to the model as if their labels were unknown, for as long as the budget lasts."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from ousast.learn import prompt
from ousast.learn.examples import Example
from ousast.learn.similarity import Similarity, batches
from ousast.learn.store import PastCost, Store
from ousast.learn.voting import Ballot, SampledVerdict, poll, score_of
from ousast.models.failures import BudgetExhausted, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch

T = TypeVar("T")
R = TypeVar("R")

_MOST_FAILURES_IN_A_ROW = 3


class Answered(NamedTuple):
    example: Example
    ballots: list[Ballot]

    @property
    def score(self) -> float | None:
        return score_of(self.ballots)


class Examiner:
    def __init__(self, client: Client[Launch], store: Store, similarity: Similarity, at_once: int) -> None:
        self.client = client
        self.similarity = similarity
        self.stop_reason: str | None = None
        """`budget`, `provider` or `refused`, once some work has been left undone."""
        self.complaint = ""
        self._store = store
        self._at_once = at_once
        self._failures = 0
        self._halted = threading.Event()

    def halt(self) -> None:
        """Start nothing more."""
        self._halted.set()

    def embed(self, examples: Iterable[Example]) -> None:
        """In batches, so that an interruption need not wait for all of them."""
        texts = [example.excerpt.text for example in examples]
        self.each(partial(self.similarity.prepare, self.client), batches(texts))
        if self.stop_reason:
            self.halt()

    def ask(
        self, prefix: str, example: Example, pool: Sequence[Example], contrasts: int, samples: Iterable[int]
    ) -> Answered:
        """Raises ProviderError if a sample got no reply, since a later run may get one."""
        candidate = prompt.Question(example.repository, example.family, example.excerpt)
        question = prompt.question(prefix, candidate, pool, self.similarity, contrasts)
        ballots = poll(self.client, ModelJob.LEARN, prefix, question, samples)
        if failed := next((ballot for ballot in ballots if ballot.vote is SampledVerdict.FAILED), None):
            raise ProviderError(failed.response)
        return Answered(example, ballots)

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """The results, in order, for those items that the budget and the provider allowed."""

        def attempt(item: T) -> list[R]:
            if self._halted.is_set() or self._failures >= _MOST_FAILURES_IN_A_ROW:
                return []
            try:
                result = work(item)
            except BudgetExhausted as error:
                self.stop_reason, self.complaint = "budget", str(error)
                self.halt()
            except ProviderError as error:
                self.stop_reason, self.complaint = self.stop_reason or "provider", str(error)
                self._failures += 1
            except BaseException:
                self.halt()
                raise
            else:
                self._failures = 0
                return [result]
            return []

        with ThreadPoolExecutor(self._at_once) as threads:
            return [result for results in threads.map(attempt, items) for result in results]

    def receipts(self, ballots: Iterable[Ballot]) -> list[PastCost | None]:
        """From whichever run bought each reply."""
        self.keep_receipts()
        return [self._store.receipt(ballot.request) for ballot in ballots]

    def keep_receipts(self) -> None:
        self._store.keep_receipts(self.client.ledger.units(with_unsettled=False))
