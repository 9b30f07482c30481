"""The user's own config, and the one way from a model's name to a Model."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ousast.errors import UsageError
from ousast.models.ceiling import Ceiling
from ousast.models.jobs import Job, Tier
from ousast.models.prices import Price, Rates
from ousast.settings import Table, suggestion
from ousast.workspace import user_folder

APIS = ("openai-chat", "openai-responses", "anthropic", "gemini", "ollama")
SPOKEN_APIS = ("openai-chat",)
DEFAULT_CONTEXT = 128_000
DEFAULT_MAX_OUTPUT = 16_000


@dataclass(frozen=True)
class Model:
    name: str
    id: str
    api: str
    base_url: str
    key_env: str | None
    context: int
    max_output: int
    price: Price | None

    @property
    def provider(self) -> str:
        """Who serves it, as the meter and the cache rules know providers."""
        return self.api if self.api == "ollama" else urlsplit(self.base_url).hostname or ""

    def read_key(self) -> str | None:
        """Read afresh each time, so that no Model ever holds a key."""
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not key:
            raise UsageError(f"The model `{self.name}` needs a key. Set the variable {self.key_env}.")
        if not re.fullmatch(r"[!-~]+", key):
            raise UsageError(f"{self.key_env} holds spaces or characters that no key has. Set it again.")
        return key


class Entry(NamedTuple):
    """A `[models.NAME]` table. The catalog supplies what it leaves out."""

    id: str
    api: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    context: int | None = None
    max_output: int | None = None
    price: Price | None = None


@dataclass(frozen=True)
class Config:
    path: Path
    models: dict[str, Entry]
    tiers: dict[Tier, str]
    budgets: dict[Job, Ceiling]

    def resolve(self, name: str) -> Model:
        """The one way to a model, for forecasts, calls and records alike. Its key is not read yet."""
        entry = self.models.get(name, Entry(name))
        if entry.base_url is None or entry.price is None:
            entry = _with_catalog(entry)
        if entry.base_url is None:
            raise UsageError(self._unknown(name))
        api = entry.api or "openai-chat"
        if api not in SPOKEN_APIS:
            raise UsageError(
                f"The model `{name}` needs the {api} API, and ousast speaks only {', '.join(SPOKEN_APIS)}. "
                f"Name another model, or give it an OpenAI-compatible `base_url` in {self.path}."
            )
        context = entry.context or DEFAULT_CONTEXT
        # Some servers refuse a request whose prompt and output limit together pass the window.
        max_output = entry.max_output or min(DEFAULT_MAX_OUTPUT, math.ceil(context / 4))
        return Model(name, entry.id, api, entry.base_url, entry.key_env, context, max_output, entry.price)

    def _unknown(self, name: str) -> str:
        if name in self.models:
            return f"{self.path}: `models.{name}.base_url` is missing, and the model is not a well-known one."
        hint = f" {suggestion(name, self.models)}" if self.models else ""
        return f"The model `{name}` is not known. Describe it under [models.NAME] in {self.path}.{hint}"


def load_config(path: Path | None) -> Config:
    """Read `path`, or else the file in the user's config folder, which need not exist."""
    file = path or user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"
    root = Table.read(file) if path or os.path.lexists(file) else Table({}, file)
    root.allow(("models", "tiers", "budgets"))
    models, tiers, budgets = root.table("models"), root.table("tiers"), root.table("budgets")
    tiers.allow(tuple(Tier))
    budgets.allow(tuple(Job))
    return Config(
        file,
        {name: _entry(name, models.table(name)) for name in models.values},
        {Tier(tier): tiers.require(tier, str) for tier in tiers.values},
        {Job(job): Ceiling.read(budgets.table(job)) for job in budgets.values},
    )


def _with_catalog(entry: Entry) -> Entry:
    from ousast.models.catalog import look_up  # Slow to import.

    listing = look_up(entry.id, entry.base_url)
    if listing is None:
        return entry
    if entry.base_url is None and (endpoint := listing.endpoint):
        if not listing.exact and entry.price is None:
            raise UsageError(
                f"`{entry.id}` is not in the price list; the nearest id is `{listing.id}`. "
                "Name that one, or give yours an entry with a `price` in the config."
            )
        entry = entry._replace(
            api=entry.api or endpoint.api,
            base_url=endpoint.base_url,
            key_env=entry.key_env or endpoint.key_env,
        )
    if listing.exact:
        entry = entry._replace(context=entry.context or listing.context, price=entry.price or listing.price)
    return entry


def _entry(name: str, table: Table) -> Entry:
    table.allow(Entry._fields)
    api, key_env = table.get("api", str), table.get("key_env", str)
    if api is not None and api not in APIS:
        raise table.error("api", f"is not an API. {suggestion(api, APIS)}")
    # Capitals only, so that a key pasted here is caught before a message repeats it as a variable's name.
    if key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env):
        raise table.error("key_env", "must be the name of a variable, in capitals, and not the key itself.")
    return Entry(
        table.get("id", str) or name,
        api,
        _base_url(table),
        key_env,
        _count(table, "context"),
        _count(table, "max_output"),
        _rates(table.table("price")) if "price" in table.values else None,
    )


def _base_url(table: Table) -> str | None:
    url = table.get("base_url", str)
    if url is None:
        return None
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", url):
        raise table.error("base_url", "must be an address such as http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise table.error("base_url", "must hold no password or query. Name the key's variable in `key_env`.")
    return url.rstrip("/")


def _count(table: Table, key: str) -> int | None:
    count = table.get(key, int)
    if count is not None and count <= 0:
        raise table.error(key, "must be above zero.")
    return count


def _rates(table: Table) -> Rates:
    table.allow(Rates._fields)
    for key in table.values:
        if not 0 <= table.require(key, float) < math.inf:
            raise table.error(key, "must be zero or more, in US dollars per million tokens.")
    return Rates.of(
        table.require("input", float),
        table.get("cached_input", float),
        table.get("cache_write", float),
        table.require("output", float),
    )
