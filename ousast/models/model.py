"""A model as every call needs it: who serves it, how much it takes and what it costs."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ousast.errors import UsageError
from ousast.models.family import is_claude
from ousast.models.prices import Price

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
    """How many requests its server works on at once, if the user said."""
    cli: str | None = None
    """The agent CLI that calls it. Then an empty `id` or `base_url` leaves that choice to the CLI."""

    @property
    def backend(self) -> str:
        return self.cli or self.api

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def provider(self) -> str:
        """Who serves it, as the meter and the cache rules know providers."""
        return self.api if self.api == "ollama" else self.host

    @property
    def local(self) -> bool:
        """Whether the user runs its server."""
        return self.api == "ollama" or _is_private(self.host)

    @property
    def editable(self) -> bool:
        """Whether it takes a history with the oldest turns dropped. Claude signs its history, behind any API."""
        return self.api in ("openai-chat", "ollama") and not is_claude(self.id)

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


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(PRIVATE_DOMAINS)
