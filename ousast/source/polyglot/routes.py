"""Routes, and the guards that stand before them."""

import re
from collections.abc import Iterable

from ousast.source.polyglot.model import ANY_METHOD
from ousast.source.polyglot.rules import Rules

_METHOD = re.compile(r"(?i)(?<![a-z])(get|post|put|patch|delete|on)(?![a-z])|^(?:http)?(get|post|put|patch|delete)")
_LISTED_METHODS = re.compile(r"(?i)methods?\s*[=:][^)]{0,80}?(post|put|patch|delete)")
_FIRST_STRING = re.compile(r"""\(\s*(?:\w+\s*[=:]\s*)?r?["']([^"'\n]*)""")
_WORD = re.compile(r"[A-Za-z_]\w*")


def declared(rules: Rules, class_header: str, header: str, name: str) -> tuple[str, str] | None:
    """The method and the path of a function that a decorator, or a framework's convention, makes a route."""
    if decorator := rules["decorated"].search(header):
        listed, path = _LISTED_METHODS.search(header), _FIRST_STRING.match(header, decorator.end())
        return _method(listed[1] if listed else decorator["method"]), path[1] if path else ""
    if rules["conventional"].search(f"{' '.join(class_header.split())}\n{' '.join(header.split())}"):
        return _method(name), ""
    return None


def registered(rules: Rules, opening: str) -> tuple[str, str] | None:
    """The same for a call, from its text up to the end of its first argument."""
    for pattern in rules.registrations:
        if found := pattern.search(opening):
            return _method(found["method"]), found["path"]
    return None


def guards(rules: Rules, texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in _WORD.findall(text) if rules.fits("guard", word)})


def _method(word: str) -> str:
    found = _METHOD.search(word)
    return (found[1] or found[2]).upper() if found else ANY_METHOD
