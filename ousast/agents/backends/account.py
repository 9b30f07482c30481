"""The bill of one CLI process: exact for what it has reported, and at the reservation for the rest."""

from ousast.agents.backends.stream import RequestState, Stream
from ousast.meter.usage import Usage
from ousast.models.prices import Price, bill_for
from ousast.models.usage import Bill, total


class CliBill:
    def __init__(self, stream: Stream, price: Price | None) -> None:
        self._stream = stream
        self._price = price
        self._reserved: list[Bill] = []
        """For each request that the stream knows of."""
        self._unheard_of: list[Bill] = []
        self._lost: Bill | None = None

    def note(self, worst: Bill, fate: RequestState) -> None:
        """After each wait for the model. One that brought no new request got a further call of the last reply."""
        stream = self._stream
        if fate is RequestState.LOST:
            self._lost = worst
        elif fate is RequestState.ANSWERED and not stream.requests:
            self._unheard_of.append(worst)
        self.catch_up(worst)

    def catch_up(self, worst: Bill) -> None:
        for _ in range(len(self._stream.requests) - len(self._reserved)):
            self._reserved.append(self._unheard_of.pop(0) if self._unheard_of else worst)

    @property
    def bill(self) -> Bill:
        stream = self._stream
        bills = [bill_for(self._price, usage) for usage in stream.requests.values()]
        exact = total(filter(None, bills))
        guesses = [worst for bill, worst in zip(bills, self._reserved, strict=False) if not bill] + self._unheard_of
        lost = [self._lost] if self._lost else []
        if stream.total and stream.total.prompt:
            return total([exact, self._beyond(exact, stream.total, len(guesses)), *lost])
        return total([exact, *guesses, *([] if stream.in_flight else lost)])

    def _beyond(self, exact: Bill, closing: Usage, calls: int) -> Bill:
        """Only this remainder is priced from the closing sum, since a rate can depend on each prompt's size."""
        known = exact.tokens
        rest = Usage(
            _less(closing.prompt, exact.prompt),
            _less(closing.cache_read, known.cached_input),
            _less(closing.cache_write, known.cache_write),
            output=_less(closing.output, known.output),
            reasoning=_less(closing.reasoning, known.reasoning),
        )
        bill = bill_for(self._price, rest) if rest.prompt else None
        return bill._replace(calls=max(calls, 1)) if bill else Bill()


def _less(whole: int | None, part: int | None) -> int | None:
    return None if whole is None else max(0, whole - (part or 0))
