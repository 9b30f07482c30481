"""Describes a model for the code that calls it: its server, its limits, its price and where to find its API key."""

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ousast.errors import UsageError
from ousast.models.billing import Price
from ousast.text import well_formed

PRIVATE_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa")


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
    slots: int | None = None
    """The number of requests that the model's server works on at once, if the user said."""
    cli: str | None = None
    """The agent CLI that calls the model, if any. If `id` or `base_url` is empty, the CLI uses its own default."""

    @property
    def backend(self) -> str:
        return self.cli or self.api

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def provider(self) -> str:
        """Return the name under which the token meter and the cache rules know the model's provider."""
        return self.api if self.api == "ollama" else self.host

    @property
    def local(self) -> bool:
        """Return whether the user runs the model's server."""
        return self.api == "ollama" or _is_private(self.host)

    @property
    def editable(self) -> bool:
        """Return whether the model accepts a conversation from which the oldest turns have been dropped.

        Claude never does, through any API, because its replies are signed together with the turns before them.
        """
        return self.api in ("openai-chat", "ollama") and not is_claude(self.id)

    def read_key(self) -> str | None:
        """Read the key from the environment. It is read each time, so that no Model ever holds a key."""
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not key:
            raise UsageError(f"The model `{self.name}` needs a key. Set the variable {self.key_env}.")
        if not re.fullmatch(r"[!-~]+", key):
            raise UsageError(f"{self.key_env} holds spaces or characters that no key has. Set it again.")
        return key


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(PRIVATE_DOMAINS)


CACHE_WRITE_PREMIUM = 1.25


def is_claude(model_id: str) -> bool:
    return "claude" in model_id.lower()


def is_recent_gpt(model_id: str) -> bool:
    """Return whether the id names GPT 5.6 or later. It may have a prefix such as `openai/`.

    Those models cache a prompt up to explicit markers. They can use tools and reasoning together only through the
    Responses API.
    """
    version = re.search(r"(?:^|/)gpt-(\d)(?:\.(\d{1,3}))?(?!\d)", model_id.lower())
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def cache_write_rate(model_id: str, fresh: float, stated: float | None) -> float | None:
    """Return the price of writing to the prompt cache, which is `stated` if that is given.

    Otherwise Claude and recent GPT models are assumed to charge a premium on `fresh`, the input price.
    """
    if stated is None and (is_claude(model_id) or is_recent_gpt(model_id)):
        return fresh * CACHE_WRITE_PREMIUM
    return stated


SHORTEST_SECRET = 8
"""An API key shorter than this is not hidden in replies.

It is a placeholder like `none`, and hiding it garbles code.
"""
HIDDEN = "[key]"
_LONGEST_QUOTE = 300


class Key:
    """A Key holds a provider's key, so that it cannot be printed by accident or passed on when a server echoes it."""

    def __init__(self, value: str | None) -> None:
        self._value = value

    def header(self, name: str, prefix: str = "") -> dict[str, str]:
        return {name: prefix + self._value} if self._value else {}

    def scrub(self, value: Any) -> Any:
        """Return a JSON value from the server with every text in it made well-formed, and with the key hidden."""
        if isinstance(value, dict):
            return {self.scrub(name): self.scrub(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if not isinstance(value, str):
            return value
        if self._value and len(self._value) >= SHORTEST_SECRET:
            value = value.replace(self._value, HIDDEN)
        return well_formed(value)

    def quote(self, text: str) -> str:
        """Return a server's message as one short printable line, with the API key hidden."""
        if self._value:
            text = text.replace(self._value, HIDDEN)
        return "".join(filter(str.isprintable, " ".join(text.split())[:_LONGEST_QUOTE]))
