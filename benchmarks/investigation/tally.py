"""Tokens and dollars, by the same rules for both sides."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from benchmarks.scripted_provider.bill import Bill, Usage
from benchmarks.scripted_provider.prompt import FRAMING_TOKENS
from ousast.meter.cache import rules_for
from ousast.meter.families import ModelKey
from ousast.models.catalog import look_up
from ousast.models.meter_files import base_counter

PRICED_AS = "gpt-6.3-astra"


class Dialogue(NamedTuple):
    """One conversation with a model, in the blocks of text that it is made of."""

    standing: list[str]
    """What every conversation of its kind begins with."""
    task: str
    turns: list[tuple[str, str]]
    """What the model wrote and what it was told in return. The last answer is never sent."""

    @property
    def first_request(self) -> int:
        return tokens(*self.standing, self.task)


def compact(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def tokens(*blocks: str) -> int:
    return sum(base_counter().text(block) + FRAMING_TOKENS for block in blocks)


def list_price() -> dict[str, float]:
    listing = look_up(PRICED_AS, None)
    assert listing
    assert listing.price
    return listing.price.rates(0, datetime.now(UTC))._asdict()


def totals(dialogues: Sequence[Dialogue], cli_tokens: int = 0) -> dict[str, float]:
    """`cli_tokens` precede every request, and are always read from the cache."""
    cold, warm = (_bill(dialogues, cli_tokens, warm) for warm in (False, True))
    return {
        "requests": cold.calls,
        "prompt_tokens": cold.tokens - cold.output,
        "output_tokens": cold.output,
        "usd_cold": round(cold.usd, 4),
        "usd_warm": round(warm.usd, 4),
    }


def _bill(dialogues: Sequence[Dialogue], cli_tokens: int, warm: bool) -> Bill:
    """Each request reads the one before it from the cache, and writes the rest. A `warm` cache has what is standing."""
    bill, shortest = Bill(price=list_price()), rules_for(ModelKey("api.openai.com", PRICED_AS)).minimum
    for dialogue in dialogues:
        seen, prompt = cli_tokens + warm * tokens(*dialogue.standing), cli_tokens + dialogue.first_request
        for said, told in dialogue.turns:
            cached = seen if seen >= shortest else 0
            # No later request could read what a single one writes.
            worth_writing = prompt >= shortest and len(dialogue.turns) > 1
            bill.add(Usage(prompt, cached, (prompt - cached) * worth_writing, tokens(said)))
            seen, prompt = prompt, prompt + tokens(said, told)
    return bill
