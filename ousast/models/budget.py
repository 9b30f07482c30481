"""Keeps model calls within the spending limits of their Task and of the whole Run, across all threads.

Before a call is sent, it reserves the most that it could cost.
"""

import copy
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

from ousast.errors import Cancelled, OusastError
from ousast.models.billing import MILLION, Bill, Ceiling, Rates, Spender, Tokens, dearest
from ousast.models.failures import BudgetExhausted
from ousast.models.model import Model
from ousast.models.routing import Routes

OUTPUT_FLOOR = 512
"""No call is made if the budget leaves fewer output tokens than this. The reply would too likely be cut off."""
OUTPUT_SHARE = 0.25
"""The largest share of a spending limit that one reply may reserve.

A call whose token counts never arrive is billed for all it reserved, and must not use up a small budget.
"""
WARNING_SHARE = 0.8


class _Use(NamedTuple):
    usd: float = 0.0
    tokens: int = 0
    calls: int = 0


class _Scope(NamedTuple):
    task: str | None
    """The Task to which `ceiling` applies, or None if it applies to the whole Run."""
    ceiling: Ceiling

    def __str__(self) -> str:
        return f"the budget of the task {self.task}" if self.task else "the budget"

    def room(self, used: _Use, prompt: int, rates: Rates | None) -> float:
        """Return how many output tokens the ceiling still allows, after `used` and a prompt of `prompt` tokens.

        The result is negative if even the prompt does not fit.
        """
        usd, tokens, calls = self.ceiling
        if calls is not None and used.calls >= calls:
            return -math.inf
        room = math.inf if tokens is None else tokens - used.tokens - prompt
        if usd is None or rates is None:
            return room
        left = usd - used.usd - rates.charge(Tokens(input=prompt))
        return min(room, left * MILLION / rates.output if rates.output else math.copysign(math.inf, left))


class Budget:
    def __init__(
        self, routes: Routes, settled: Callable[[], Mapping[Spender, Bill]], warn: Callable[[str], None]
    ) -> None:
        """`settled` is a function that returns the bills of the model calls that have finished."""
        self._routes = routes
        self._prices = {model.name: model.price for model in routes.models}
        self._settled = settled
        self._warn = warn
        self._held: list[tuple[Spender, Bill]] = []
        self._warned: set[_Scope] = set()
        self._closed_by: OusastError | None = None
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, task: str, prompt: int, model: Model | None = None, output: int | None = None) -> Iterator[Bill]:
        """Reserve the most that a model call with up to `prompt` input tokens could cost, and yield that as a bill.

        Send the bill's `tokens.output` as the call's output limit, and record the real cost in the ledger before
        leaving the block. Give `model` if the Task has several models, and `output` if the output limit is already
        fixed.
        """
        model = model or self._routes.tasks[task].model
        with self._changed:
            output, rates = self._wait_for_room(task, prompt, model, output)
            tokens = Tokens(input=prompt, output=output)
            worst = Bill.of_call(tokens, rates and rates.charge(tokens), estimated=True)
            self._held.append(held := (Spender(task, model.name), worst))
        try:
            yield worst
        except Exception as error:
            if not isinstance(error, OusastError):
                # The call may be missing from the settled bills, so no other call may be given its room.
                self.close(Cancelled("An earlier model call could not be booked."))
            raise
        finally:
            with self._changed:
                self._held.remove(held)
                self._changed.notify_all()
                warnings = list(self._new_warnings(task))
            for warning in warnings:
                self._warn(warning)

    def close(self, reason: OusastError) -> None:
        """Allow no more model calls: every waiting or later `reserve` raises `reason`.

        The first reason given is kept.
        """
        with self._changed:
            self._closed_by = self._closed_by or reason
            self._changed.notify_all()

    def _scopes(self, task: str) -> tuple[_Scope, _Scope]:
        return _Scope(None, self._routes.ceiling), _Scope(task, self._routes.tasks[task].ceiling)

    def _wait_for_room(self, task: str, prompt: int, model: Model, fixed: int | None) -> tuple[int, Rates | None]:
        scopes = self._scopes(task)
        floor = fixed or min(OUTPUT_FLOOR, model.max_output)
        while self._closed_by is None:
            rates = dearest(model.price, prompt) if model.price else None
            share = OUTPUT_SHARE * min(scope.room(_Use(), prompt, rates) for scope in scopes)
            wanted = fixed or int(min(model.max_output, max(share, 4 * floor)))
            bills = [*self._settled().items(), *self._held]
            rooms = {scope: scope.room(self._use(scope, bills), prompt, rates) for scope in scopes}
            tightest = min(rooms, key=rooms.__getitem__)
            if rooms[tightest] >= wanted:
                return wanted, rates
            if any(tightest.task in (None, holder.task) for holder, _ in self._held):
                self._changed.wait()
            elif rooms[tightest] >= floor:
                return int(rooms[tightest]), rates
            else:
                raise BudgetExhausted(
                    f"What is left of {tightest} does not cover a call of up to {prompt + floor:,} tokens."
                )
        raise copy.copy(self._closed_by)  # Each thread raises a copy, because a traceback belongs to one thread.

    def _use(self, scope: _Scope, bills: Iterable[tuple[Spender, Bill]]) -> _Use:
        own = [(model, bill) for (task, model), bill in bills if scope.task in (None, task)]
        return _Use(
            sum(self._dollars(model, bill) for model, bill in own),
            sum(bill.all_tokens for _, bill in own),
            sum(bill.calls for _, bill in own),
        )

    def _dollars(self, model: str, bill: Bill) -> float:
        if bill.usd is not None:
            return bill.usd
        # The Run may have begun before its model was given a price.
        price = self._prices.get(model)
        tokens = Tokens(input=bill.prompt, output=bill.tokens.output)
        return dearest(price, bill.prompt).charge(tokens) if price else 0.0

    def _new_warnings(self, task: str) -> Iterator[str]:
        for scope in set(self._scopes(task)) - self._warned:
            used = self._use(scope, self._settled().items())
            for axis, spent, most in zip(Ceiling._fields, used, scope.ceiling, strict=True):
                if most and spent >= WARNING_SHARE * most:
                    self._warned.add(scope)
                    dollars = Decimal(f"{most:.12g}")  # A small float would print with an exponent.
                    amounts = f"${spent:.4f} of ${dollars:f}" if axis == "usd" else f"{spent:,} of {most:,} {axis}"
                    yield f"Warning: {WARNING_SHARE:.0%} of {scope} is spent ({amounts})"
                    break
