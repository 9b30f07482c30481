"""Whose way of counting and caching is meant."""

from typing import NamedTuple


class ModelKey(NamedTuple):
    provider: str
    """A host name, or `ollama`."""
    model: str
    upstream: str = ""
    """The backend that an aggregator routed to."""

    def __str__(self) -> str:
        return f"{self.model} at {self.provider}" + f" via {self.upstream}" * bool(self.upstream)
