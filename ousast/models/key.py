"""A provider's key, held so that it cannot be printed by accident or passed on in an echo."""

from typing import Any

from ousast.text import well_formed

SHORTEST_SECRET = 8
"""Local servers take placeholders such as `none`; hiding those in replies would garble code."""
HIDDEN = "[key]"
_LONGEST_QUOTE = 300


class Key:
    def __init__(self, value: str | None) -> None:
        self._value = value

    def header(self, name: str, prefix: str = "") -> dict[str, str]:
        return {name: prefix + self._value} if self._value else {}

    def scrub(self, value: Any) -> Any:
        """A JSON value from the server, with every text in it well-formed and without the key."""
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
        """A server's words as one short line that is safe to print."""
        if self._value:
            text = text.replace(self._value, HIDDEN)
        return "".join(filter(str.isprintable, " ".join(text.split())[:_LONGEST_QUOTE]))
