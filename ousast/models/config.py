"""Reads the user's config file, and resolves a model's name to a Model."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ousast.errors import UsageError
from ousast.models.billing import Ceiling, Price, Rates
from ousast.models.jobs import ModelJob, Tier
from ousast.models.model import Model, cache_write_rate
from ousast.settings.table import Table, nearest, suggestion
from ousast.workspace import user_folder

APIS = ("openai-chat", "openai-responses", "anthropic", "gemini", "ollama")
CLIS = ("claude", "codex", "gemini", "opencode", "grok", "antigravity")
DEFAULT_CONTEXT = 128_000
DEFAULT_MAX_OUTPUT = 16_000
OLLAMA_URL = "http://127.0.0.1:11434"
OLLAMA_CONTEXT = 32_768
"""The default context window for Ollama, in tokens. It is small because Ollama reserves memory for all of it."""
SAMPLE_COUNTS = (1, 3, 5)
MOST_CONTRASTS = 8


class ModelEntry(NamedTuple):
    """A model entry is a `[models.NAME]` table of the config. For a well-known model, `catalog` fills in the rest."""

    id: str
    api: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    context: int | None = None
    max_output: int | None = None
    price: Price | None = None
    slots: int | None = None


class Learn(NamedTuple):
    """These are the settings of the `[learn]` table."""

    k: int | None = None
    """How many times the model is asked each question. None uses the number chosen when the prompt was compiled."""
    contrasts: int = 2
    embeddings: str | None = None
    """The name of an embedding model that is called through an API's /embeddings endpoint."""
    local_embeddings: str | None = None
    """The folder of a local embedding model, or its name on the model hub."""


@dataclass(frozen=True)
class Config:
    path: Path
    models: dict[str, ModelEntry]
    tiers: dict[Tier, str]
    budgets: dict[ModelJob, Ceiling]
    backends: dict[str, str]
    """The name of the model that each agent CLI uses."""
    learn: Learn

    def resolve(self, name: str) -> Model:
        """Return the model of this name, without reading its API key.

        Cost forecasts, calls and records all get their model here, so that they agree.
        """
        entry = self.models.get(name, ModelEntry(name))
        if entry.api == "ollama":
            entry = entry._replace(base_url=entry.base_url or OLLAMA_URL, context=entry.context or OLLAMA_CONTEXT)
        if entry.base_url is None or entry.price is None:
            entry = _with_catalog(entry)
        if entry.base_url is None:
            raise UsageError(self._unknown(name))
        return _model(name, entry)

    def resolve_for_cli(self, cli: str, name: str | None) -> Model:
        """Return a model that an agent CLI calls.

        The CLI knows its own models and their addresses, so the catalog is asked only for a price and a window.
        """
        default = f"{cli}-default"
        name = name or default
        entry = self.models.get(name, ModelEntry(name))
        if entry.api == "ollama":
            entry = entry._replace(base_url=entry.base_url or OLLAMA_URL)
        if entry.id == default:
            entry = entry._replace(id="")
        elif entry.price is None:
            entry = _with_catalog(entry, endpoint_too=False)
        return _model(name, entry, cli)

    def _unknown(self, name: str) -> str:
        if name in self.models:
            return f"{self.path}: `models.{name}.base_url` is missing, and the model is not a well-known one."
        from ousast.models.catalog import well_known_ids  # Slow to import.

        own = [*self.models, *self.tiers]
        close = nearest(name, own) or nearest(name, well_known_ids(), 0.8)
        hint = f" Did you mean `{close}`?" if close else f" {suggestion(name, own)}" if own else ""
        tier = next((f", which `tiers.{tier}` names," for tier, named in self.tiers.items() if named == name), "")
        return f"The model `{name}`{tier} is not known. Describe it under [models.NAME] in {self.path}.{hint}"


def load_config(path: Path | None) -> Config:
    """Read `path`, or else the file in the user's config folder, which need not exist."""
    file = path or user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"
    root = Table.read(file) if path or os.path.lexists(file) else Table({}, file)
    root.allow(("models", "tiers", "budgets", "backends", "learn"))
    models, tiers, budgets = root.table("models"), root.table("tiers"), root.table("budgets")
    tiers.allow(tuple(Tier))
    budgets.allow(tuple(ModelJob))
    backends = root.table("backends")
    backends.allow(CLIS)
    return Config(
        file,
        {name: _entry(name, models.table(name)) for name in models.values},
        {Tier(tier): tiers.require(tier, str) for tier in tiers.values},
        {ModelJob(job): Ceiling.read(budgets.table(job)) for job in budgets.values},
        {cli: backends.require(cli, str) for cli in backends.values},
        _learn(root.table("learn")),
    )


def _learn(table: Table) -> Learn:
    table.allow(Learn._fields)
    k = table.values.get("k", "auto")
    if str(k) not in ("auto", *map(str, SAMPLE_COUNTS)):
        raise table.error("k", 'must be 1, 3, 5 or "auto".')
    learn = Learn(
        None if k == "auto" else int(k),
        table.require("contrasts", int) if "contrasts" in table.values else Learn().contrasts,
        table.get("embeddings", str),
        table.get("local_embeddings", str),
    )
    if not 0 <= learn.contrasts <= MOST_CONTRASTS:
        raise table.error("contrasts", f"must be from 0 to {MOST_CONTRASTS}.")
    if learn.embeddings and learn.local_embeddings:
        raise table.error("embeddings", "and `local_embeddings` are both set. Keep one.")
    return learn


def _model(name: str, entry: ModelEntry, cli: str | None = None) -> Model:
    api, base_url, context = entry.api or "openai-chat", entry.base_url or "", entry.context or DEFAULT_CONTEXT
    # Some servers refuse a request whose prompt and output limit together pass the window.
    max_output = entry.max_output or min(DEFAULT_MAX_OUTPUT, math.ceil(context / 4))
    return Model(name, entry.id, api, base_url, entry.key_env, context, max_output, entry.price, entry.slots, cli)


def _with_catalog(entry: ModelEntry, *, endpoint_too: bool = True) -> ModelEntry:
    from ousast.models.catalog import look_up  # Slow to import.

    listing = look_up(entry.id, entry.base_url)
    if listing is None:
        return entry
    if endpoint_too and entry.base_url is None and (endpoint := listing.endpoint):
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


def _entry(name: str, table: Table) -> ModelEntry:
    for key, value in table.values.items():
        if key[:1].isdigit() and isinstance(value, dict):
            raise table.error(key, f'is not a setting. Put a name with a dot in quotes: [models."{name}.{key}"].')
    table.allow(ModelEntry._fields)
    api, key_env = table.get("api", str), table.get("key_env", str)
    if api is not None and api not in APIS:
        raise table.error("api", f"is not an API. {suggestion(api, APIS)}")
    # Only capitals are allowed, so that a key pasted here is caught before a message repeats it as a name.
    if key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env):
        raise table.error("key_env", "must be the name of a variable, in capitals, and not the key itself.")
    model_id = table.get("id", str) or name
    return ModelEntry(
        model_id,
        api,
        _base_url(table),
        key_env,
        _count(table, "context"),
        _count(table, "max_output"),
        _rates(model_id, table.table("price")) if "price" in table.values else None,
        _count(table, "slots"),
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


def _rates(model_id: str, table: Table) -> Rates:
    table.allow(Rates._fields)
    for key in table.values:
        if not 0 <= table.require(key, float) < math.inf:
            raise table.error(key, "must be zero or more, in US dollars per million tokens.")
    fresh = table.require("input", float)
    return Rates.of(
        fresh,
        table.get("cached_input", float),
        cache_write_rate(model_id, fresh, table.get("cache_write", float)),
        table.require("output", float),
    )
