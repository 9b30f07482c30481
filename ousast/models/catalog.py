"""Well-known models: where they are served, and their list prices from genai-prices.

Importing genai-prices takes about 0.4 s, so import this module only when the user's config does not suffice.
"""

import re
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from ousast.models.billing import Price, Rates
from ousast.models.model import cache_write_rate, is_recent_gpt


class Endpoint(NamedTuple):
    api: str
    base_url: str
    key_env: str


ENDPOINTS = {
    "anthropic": Endpoint("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "deepseek": Endpoint("openai-chat", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "google": Endpoint("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
    "openai": Endpoint("openai-chat", "https://api.openai.com/v1", "OPENAI_API_KEY"),
}


class Listing(NamedTuple):
    id: str
    exact: bool
    """Whether the price list has this very model. If not, only a name pattern matched, and the model may not exist."""
    endpoint: Endpoint | None
    context: int | None
    price: Price | None


class _ListPrice:
    def __init__(self, info: ModelInfo) -> None:
        self._info = info

    def rates(self, prompt: int, when: datetime) -> Rates:
        listed = self._info.get_prices(when)
        fresh = _rate(listed.input_mtok, prompt) or 0.0
        return Rates.of(
            fresh,
            _rate(listed.cache_read_mtok, prompt),
            cache_write_rate(self._info.id, fresh, _rate(listed.cache_write_mtok, prompt)),
            _rate(listed.output_mtok, prompt) or 0.0,
        )


def look_up(model_id: str, base_url: str | None) -> Listing | None:
    """Return the model's entry in the price list, for the provider at `base_url` or else for the model's maker."""
    try:
        provider, info = get_snapshot().find_provider_model(model_id, None, None, base_url)
    except LookupError:
        return None
    exact = re.fullmatch(rf"{re.escape(info.id)}(-\d{{4}}-?\d\d-?\d\d)?", model_id, re.IGNORECASE)
    endpoint = ENDPOINTS.get(provider.id)
    if endpoint and _needs_responses_api(info.id):
        endpoint = endpoint._replace(api="openai-responses")
    listed = info.get_prices(datetime.now().astimezone())
    priced = listed.input_mtok is not None and listed.output_mtok is not None
    return Listing(info.id, bool(exact), endpoint, info.context_window, _ListPrice(info) if priced else None)


def well_known_ids() -> list[str]:
    """Return the ids of the models that need no entry in the config."""
    return [info.id for provider in get_snapshot().providers if provider.id in ENDPOINTS for info in provider.models]


def _needs_responses_api(model_id: str) -> bool:
    return is_recent_gpt(model_id) or re.match(r"(gpt-|o\d).*-(codex|pro)\b", model_id) is not None


def _rate(listed: Decimal | TieredPrices | None, prompt: int) -> float | None:
    if isinstance(listed, TieredPrices):
        return float(next((tier.price for tier in reversed(listed.tiers) if prompt > tier.start), listed.base))
    return None if listed is None else float(listed)
