"""Tracks how many tokens a growing conversation has. Each message is counted only once, so long ones stay fast."""

import json
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import reduce
from itertools import accumulate, pairwise
from math import ceil

from ousast.meter.base import Count
from ousast.meter.cache import Boundary, CacheRules, Planner, Prediction, prediction, rules_for
from ousast.meter.calibration import CachedPart
from ousast.meter.meter import Meter, ModelKey, Seen
from ousast.meter.usage import Usage
from ousast.models.apis.api import Api
from ousast.models.billing import Rates
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.meter_files import base_counter
from ousast.models.model import Model

REQUEST_FRAMING = 512
"""The most tokens that a server adds to a request, for its chat template and its instructions for tool use."""
MESSAGE_FRAMING = 16

_DENSEST = 2.5
"""The most tokens that any model is assumed to use for one token of ousast's own tokenizer.

For tables of numbers this allows more tokens than bytes, in case a server rewrites its input.
"""
_SMALL_WINDOW = 32_768
_TRIM_STEP = 2
_GROWTH_TO_LEARN = 1.1
_READ_AGAIN = 12_000
"""The tokens that an agent is assumed to spend on catching up, after its conversation is replaced by a new one."""
_TURNS_AHEAD = 10


def meter_key(model: Model) -> ModelKey:
    return ModelKey(model.provider, model.id)


def count_opening(conversation: Conversation) -> Count:
    """Count the tokens of the system prompt and the tool declarations."""
    tools = json.dumps([tool._asdict() for tool in conversation.tools], separators=(",", ":"))
    return base_counter().message(conversation.system).plus(base_counter().message(tools))


class ConversationSize:
    def __init__(self, model: Model, api: Api, meter: Meter) -> None:
        self._model = model
        self._api = api
        self._meter = meter
        self._key = meter_key(model)
        self._usable = model.context - min(model.max_output, model.context // 4)
        self._planner = Planner(rules_for(self._key))
        self._counts: list[Count] = []
        """The token count of the system prompt with the tools, followed by that of each message."""
        self._whole = Count()
        self._boundaries: list[Boundary] = []
        self._seen: Seen | None = None
        self._messages_seen = 0
        self._last_output = 0
        self._reasoning = 0
        """The reasoning tokens of the last reply.

        They may count as input in the next request, though no text shows them.
        """
        self._has_reasoned = False
        self._was_cached = False
        self._learned_at = 0

    def follow(self, conversation: Conversation) -> None:
        """Count the tokens of the messages that were added since this method last ran."""
        for place in range(len(self._counts), len(conversation.fingerprints)):
            count = _count(conversation.messages[place - 1]) if place else count_opening(conversation)
            self._counts.append(count)
            self._whole = self._whole.plus(count)
            estimate = self._meter.estimate(self._key, self._whole, self._seen)
            self._boundaries.append((conversation.fingerprints[place], estimate.midpoint + self._reasoning))

    def prompt_bound(self, conversation: Conversation) -> int:
        """Return a number of tokens that the next prompt cannot exceed.

        For the part that was sent before, this is the provider's own count. Each byte of the rest counts as at least
        one token.
        """
        if self._seen:
            new = conversation.messages[self._messages_seen :]
            added = _at_most(self._api.size(new), self._whole.total - self._seen.count.total, len(new) + 1)
            return self._seen.reported + self._last_output + added
        body = self._api.request(conversation, self._model.max_output).body or b""
        bound = REQUEST_FRAMING + _at_most(len(body), self._whole.total, len(conversation.messages))
        # Only earlier replies can show that a server adds a long prompt of its own.
        return max(bound, self._upper(self._whole)) if self._meter.replies(self._key) else bound

    def window_is_full(self) -> bool:
        """Return whether the conversation leaves too little of the model's context window for a reply.

        The answer is no until the provider has reported the tokens of one prompt. Before that the estimate runs high,
        and a request that is rejected as too long costs nothing.
        """
        if not self._seen:
            return False
        return self._meter.estimate(self._key, self._whole, self._seen).upper + self._reasoning > self._usable

    def prefix_can_be_cached(self) -> bool:
        return self._boundaries[0][1] >= rules_for(self._key).minimum

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        self.follow(conversation)
        price, (head, seed, *_, whole) = self._model.price, [tokens for _, tokens in self._boundaries]
        fresh = seed + _READ_AGAIN
        if price is None or whole < 2 * fresh:
            return False
        going_on = self._planner.predict(self._boundaries, time.monotonic())
        rates = price.rates(whole, datetime.now(UTC))
        if not self._was_cached:  # The provider has cached nothing so far, whatever its rules promise.
            rates = rates._replace(cached_input=rates.input)
        return rollover_pays(going_on, fresh, _TURNS_AHEAD, rules_for(self._key), rates, head)

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        """Return the latest messages to carry over into a new conversation, filling up to half of its free space.

        This is done only for a model with a small context window. That fills in a few turns, and the model would
        otherwise forget its work each time.
        """
        if not self._model.editable or self._model.context > _SMALL_WINDOW:
            return ()
        self.follow(conversation)
        messages, counts = conversation.messages, self._counts[1:]
        starts = [place for place, message in enumerate(messages) if isinstance(message, Reply)]
        turns = [reduce(Count.plus, counts[start:end]) for start, end in pairwise([*starts, len(messages)])]
        head = self._counts[0].plus(counts[0])
        first = first_kept(head, turns, _TRIM_STEP, (self._upper(head) + self._usable) // 2, self._upper)
        return () if first is None else messages[starts[first] :]

    def learn(self, reply: Reply, usage: Usage | None, upstream: str | None) -> None:
        """Improve later token estimates from the counts that the provider reported with `reply`.

        The reply must answer the conversation as it was when `follow` last ran.
        """
        self._planner.sent(self._boundaries, time.monotonic())
        if not usage or usage.prompt is None or usage.output is None:
            return
        # A prompt that barely grew teaches the meter nothing, and would crowd out the prompts that do.
        if not self._has_reasoned and usage.prompt >= _GROWTH_TO_LEARN * self._learned_at:
            self._learned_at = usage.prompt
            ends = [self._counts[0], *([self._seen.count] if self._seen else [])]
            cached = CachedPart(usage.cache_read, ends) if usage.cache_read else None
            self._meter.learn(self._key._replace(upstream=upstream or ""), self._whole, usage.prompt, cached)
        self._seen, self._messages_seen = Seen(self._whole, usage.prompt), len(self._counts) - 1
        self._last_output = usage.output
        self._was_cached |= bool(usage.cache_read)
        # If reasoning is not reported, it is the output that no tokenizer could have spent on the reply's text.
        unexplained = max(0, usage.output - 3 * _count(reply).total - MESSAGE_FRAMING)
        self._reasoning = usage.reasoning or unexplained
        self._has_reasoned |= self._reasoning > 0

    def _upper(self, count: Count) -> int:
        return self._meter.estimate(self._key, count).upper


def _at_most(size: int, base_tokens: int, messages: int) -> int:
    return max(size, ceil(_DENSEST * base_tokens)) + MESSAGE_FRAMING * messages


def _count(message: Message) -> Count:
    calls = message.tool_calls if isinstance(message, Reply) else ()
    return base_counter().message("\n".join([message.text, *(f"{call.name} {call.arguments}" for call in calls)]))


def rollover_pays(
    going_on: Prediction, fresh_tokens: int, turns: float, rules: CacheRules, rates: Rates, cached_head: int = 0
) -> bool:
    """Return whether the next `turns` turns are cheaper in a new conversation than in the present one.

    The new one has `fresh_tokens` tokens, of which the first `cached_head` are already in the prompt cache. The tokens
    that the turns themselves add are the same either way, and are left out.
    """
    read = min(cached_head, fresh_tokens) if cached_head >= rules.minimum else 0
    starting_over = prediction(fresh_tokens, read, rules)
    return turns > 0 and _carrying(starting_over, turns, rules, rates) < _carrying(going_on, turns, rules, rates)


def _carrying(first: Prediction, turns: float, rules: CacheRules, rates: Rates) -> float:
    """Return the cost of sending the same prompt `turns` times. `first` says how much is cached the first time."""
    total = first.read + first.write + first.fresh
    now = first.read * rates.cached_input + first.write * rates.cache_write + first.fresh * rates.input
    return now + max(turns - 1, 0) * total * (rates.cached_input if total >= rules.minimum else rates.input)


def first_kept(head: Count, units: Sequence[Count], step: int, limit: int, upper: Callable[[Count], int]) -> int | None:
    """Return the index of the oldest of `units` to keep, so that `head` and the kept units fit in `limit` tokens.

    Return None if not even the newest fits. A unit is messages that must stay together, such as a tool call and its
    result. Units are dropped `step` at a time, so that the start of the prompt rarely changes and stays cached.
    """
    prompts = [*accumulate(reversed(units), Count.plus, initial=head)][::-1]
    steps = range(0, max(len(units), 1), step)
    # When no whole step is left to drop, losing the cache is better than sending nothing.
    starts = (*steps, *range(steps[-1] + 1, len(units)))
    return next((start for start in starts if upper(prompts[start]) <= limit), None)
