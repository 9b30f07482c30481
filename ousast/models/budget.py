"""Hard ceilings: each call reserves its worst case first, across all threads."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ousast.errors import OusastError, UsageError
from ousast.models.config import Model
from ousast.models.failures import BudgetExhausted
from ousast.models.prices import MILLION, dearest
from ousast.models.usage import Bill, Tokens, total

DEFAULT_USD = 5.0
DEFAULT_TOKENS = 800_000
OUTPUT_FLOOR = 512
"""A reply with less room than this is too likely to be cut off to be worth its prompt."""
OUTPUT_SHARE = 0.25
"""The most of a ceiling that one reply may claim, so that one lost call cannot use up a small budget."""


class Ceiling(NamedTuple):
    usd: float | None
    tokens: int | None


def ceiling_for(model: Model, max_usd: float | None, max_tokens: int | None) -> Ceiling:
    for flag, value in (("--max-usd", max_usd), ("--max-tokens", max_tokens)):
        if value is not None and not 0 <= value < math.inf:
            raise UsageError(f"{flag} must be a finite number, zero or more.")
    if max_usd is not None and model.price is None:
        raise UsageError(
            f"The model `{model.name}` has no price, so a ceiling in dollars cannot hold. "
            "Give it a `price` in the config, or use --max-tokens."
        )
    if max_usd is None and max_tokens is None:
        return Ceiling(None, DEFAULT_TOKENS) if model.price is None else Ceiling(DEFAULT_USD, None)
    return Ceiling(max_usd, max_tokens)


class Budget:
    def __init__(self, model: Model, ceiling: Ceiling, settled: Callable[[], Bill]) -> None:
        self._model = model
        self._ceiling = ceiling
        self._settled = settled
        self._held: list[Bill] = []
        self._closed_by: OusastError | None = None
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, prompt: int) -> Iterator[Bill]:
        """Hold the worst case of a call with at most `prompt` input tokens.

        Send its `tokens.output` as the output limit, and settle the call before leaving the block.
        """
        with self._changed:
            worst = self._worst_case(prompt, self._wait_for_room(prompt))
            self._held.append(worst)
        try:
            yield worst
        finally:
            with self._changed:
                self._held.remove(worst)
                self._changed.notify_all()

    def close(self, reason: OusastError) -> None:
        """Make every waiting and later reservation raise the first reason given."""
        with self._changed:
            self._closed_by = self._closed_by or reason
            self._changed.notify_all()

    def _wait_for_room(self, prompt: int) -> int:
        floor = min(OUTPUT_FLOOR, self._model.max_output)
        share = self._room(prompt, Bill()) * OUTPUT_SHARE
        wanted = int(min(self._model.max_output, max(share, 4 * floor)))
        while self._closed_by is None:
            room = self._room(prompt, total([self._settled(), *self._held]))
            if room >= wanted:
                return wanted
            if self._held:
                self._changed.wait()
            elif room >= floor:
                return int(room)
            else:
                raise BudgetExhausted(
                    f"What is left of the budget does not cover a call of up to {prompt + floor:,} tokens."
                )
        raise copy.copy(self._closed_by)  # A traceback belongs to one thread.

    def _room(self, prompt: int, used: Bill) -> float:
        """How many output tokens fit beside `used` and this prompt. Negative if not even the prompt does."""
        room = math.inf if self._ceiling.tokens is None else self._ceiling.tokens - used.all_tokens - prompt
        if self._ceiling.usd is None or self._model.price is None:
            return room
        rates = dearest(self._model.price, prompt)
        used_usd = used.usd
        if used_usd is None:  # The Run began before its model was given a price.
            used_usd = rates.charge(Tokens(input=used.prompt, output=used.tokens.output))
        left = self._ceiling.usd - used_usd - rates.charge(Tokens(input=prompt))
        return min(room, left * MILLION / rates.output if rates.output else math.copysign(math.inf, left))

    def _worst_case(self, prompt: int, output: int) -> Bill:
        tokens, price = Tokens(input=prompt, output=output), self._model.price
        usd = None if price is None else dearest(price, prompt).charge(tokens)
        return Bill.of_call(tokens, usd, estimated=True)
