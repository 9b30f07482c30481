"""What a reply says that it used."""

from typing import NamedTuple


class Usage(NamedTuple):
    """A number that the provider did not send is None."""

    prompt: int | None = None
    """Every input token, with the cached ones counted once."""
    cache_read: int | None = None
    cache_write: int | None = None
    """Of any lifetime."""
    cache_write_1h: int | None = None
    output: int | None = None
    """Reasoning included."""
    reasoning: int | None = None
    tool_prompt: int | None = None
    """Input that the provider's own tools added. Not a part of `prompt`, but billed as input."""
    cost: float | None = None
    """In US dollars."""

    @property
    def uncached(self) -> int | None:
        return None if self.prompt is None else self.prompt - (self.cache_read or 0) - (self.cache_write or 0)
