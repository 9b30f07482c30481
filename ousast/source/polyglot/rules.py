"""Loads a language's rules from its TOML file. The comment at the top of languages/common.toml describes the keys."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from ousast.source.polyglot.files import LANGUAGES

_NEVER = "(?!)"


class SinkRule(NamedTuple):
    family: str
    call: str
    weight: float = 1
    arguments: Sequence[int | str] = (0,)
    """The dangerous arguments, by position or keyword. `*` means all, and `self` means a method's own object."""
    built: bool = False
    """Whether the call is mainly dangerous when the input was made part of a longer string, as with an SQL query."""
    when: str = ""
    unless: str = _NEVER
    within: str = ""
    label: str = "{}"


class Sanitiser(NamedTuple):
    call: str
    families: Sequence[str] = ()
    """The kinds of weakness that this call makes a value safe from. If this is empty, it is safe from all."""
    when: str = ""


class Meaning(NamedTuple):
    """What a language's rules say about one called name: its dangers, what it makes safe, and how values pass it."""

    sinks: list[SinkRule]
    sanitisers: list[Sanitiser]
    effect: str


class Rules:
    def __init__(self, language: str) -> None:
        data = _data(language)
        self.language = language
        self.name: str = data["name"]
        self.runtime: str = data["runtime"]
        self.grammar: str = data["grammar"]
        self.query = "\n".join(data["queries"].values())
        self.scope: Literal["file", "folder", "tree"] = data["scope"]
        self.implicit_self: bool = data["implicit_self"]
        self.implicit_return: bool = data["implicit_return"]
        self.nodes = {kind: role for role, kinds in data["nodes"].items() for kind in kinds}
        self.registrations = [re.compile(pattern) for pattern in data["registrations"]]
        self.checks = {family: re.compile(pattern) for family, pattern in data["checks"].items()}
        self._patterns = {
            key: re.compile(data[table][key] or _NEVER)
            for table in ("names", "sources", "effects", "routes")
            for key in data[table]
        }
        self._effects = list(data["effects"])
        self._sinks = [SinkRule(**sink) for sink in data["sinks"]]
        self._sanitisers = [Sanitiser(**sanitiser) for sanitiser in data["sanitisers"]]
        self.meaning = lru_cache(1 << 14)(self._meaning)
        self.fits = lru_cache(1 << 16)(self._fits)

    def __getitem__(self, key: str) -> re.Pattern[str]:
        return self._patterns[key]

    def _fits(self, key: str, path: str) -> bool:
        return _ending(self[key].pattern).match(path) is not None

    def _meaning(self, callee: str) -> Meaning:
        return Meaning(
            [sink for sink in self._sinks if _ending(sink.call).match(callee)],
            [sanitiser for sanitiser in self._sanitisers if _ending(sanitiser.call).match(callee)],
            next((effect for effect in self._effects if self._fits(effect, callee)), ""),
        )


rules_of = cache(Rules)


@cache
def _ending(pattern: str) -> re.Pattern[str]:
    """Compile a pattern to match the end of a dotted name: `system` matches `os.system`, but `^system` does not."""
    return re.compile(rf"(?:[^.]*\.)*?(?:{pattern})\Z", re.VERBOSE)


@cache
def _data(language: str) -> dict[str, Any]:
    """Return a language's TOML, merged over the file that it extends. Lists are appended, and tables merged by key."""
    own = tomllib.loads((LANGUAGES / f"{language}.toml").read_text())
    data = dict(_data(own["extends"])) if "extends" in own else {}
    for key, value in own.items():
        if key in data and isinstance(value, list | dict):
            data[key] = data[key] + value if isinstance(value, list) else data[key] | value
        else:
            data[key] = value
    return data
