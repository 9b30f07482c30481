"""Test equipment: a script that plays the review funnel's model, from what its prompts show."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.scripted_provider import Call, Json, Step

_CANDIDATE = re.compile(r"(?m)^Candidate (\d+), (\S+) in (.+) \((.+):(\d+)\): ")
_CALLER = re.compile(r"(?m)^Called at (.+?:\d+) in ")


class Shown(NamedTuple):
    number: str
    kind: str
    function: str
    file: str
    line: int
    code: str

    @property
    def citation(self) -> str:
        return f"{self.file}:{self.line}: {self.code}"


def shown_in(prompt: str) -> list[Shown]:
    def code_at(line: str) -> str:
        return next(iter(re.findall(rf"(?m)^{line} (.*)", prompt)), "").strip()[:150]

    found = _CANDIDATE.findall(prompt)
    return [Shown(number, kind, name, file, int(line), code_at(line)) for number, kind, name, file, line in found]


class ScriptedReviewer:
    """`turns` says how long the hunt of a given prompt takes. All but its last turn read or search."""

    def __init__(
        self,
        opinion: Callable[[Shown], str],
        turns: Callable[[str], int] = lambda _: 1,
        is_plainly_safe: Callable[[Shown], bool] = lambda _: False,
    ) -> None:
        self.hunts: list[list[Shown]] = []
        """Each one that came to its verdicts."""
        self.triaged: list[list[Shown]] = []
        self._opinion = opinion
        self._turns = turns
        self._is_plainly_safe = is_plainly_safe
        self._lock = threading.Lock()

    def __call__(self, messages: list[Json]) -> Step:
        prompt = messages[1]["content"]
        candidates, turn = shown_in(prompt), sum(message["role"] == "assistant" for message in messages)
        with self._lock:
            if "`drop`" in messages[0]["content"]:
                self.triaged.append(candidates)
                safe = filter(self._is_plainly_safe, candidates)
                return Call("drop", safe="\n".join(f"{one.number}: It is checked first." for one in safe))
            if turn + 1 < self._turns(prompt):
                looks = _looks(prompt, candidates)
                return looks[turn % len(looks)]
            self.hunts.append(candidates)
            return [
                Call("verdict", candidate=one.number, why="So it is.", cite=one.citation, opinion=self._opinion(one))
                for one in candidates
            ]


def _looks(prompt: str, candidates: Sequence[Shown]) -> list[Call]:
    """What a reviewer asks for: the whole function, its uses, its callers, and the imports of its file."""
    first, last = candidates[0], candidates[-1]
    name = re.findall(r"\w+", first.function)[-1]
    return [
        Call("read", ref=f"{first.file}:{first.line}"),
        Call("search", pattern=rf"\b{name}\b"),
        *(Call("read", ref=place) for place in _CALLER.findall(prompt)[:2]),
        Call("read", ref=f"{first.file}:1-40"),
        Call("read", ref=f"{last.file}:{last.line}-{last.line + 40}"),
        Call("read", ref=first.file, show="outline"),
    ]
