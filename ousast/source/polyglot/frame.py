"""The routine that is being read: its variables, and what it has been seen to do."""

import re
from collections.abc import Callable, Mapping
from functools import cache

from ousast.source.polyglot import values
from ousast.source.polyglot.model import Hazard, Invocation, Routine, Value
from ousast.source.polyglot.rules import Meaning
from ousast.source.polyglot.values import Variables

_MOST_HAZARDS = 200

Arguments = Mapping[int | str, Value]


class RoutineState:
    def __init__(self, number: int, routine: Routine, text: str, prefix: str, outer: "RoutineState | None") -> None:
        self.number = number
        self.routine = routine
        self.calls: list[Invocation] = []
        self.prefix = prefix
        """Of the names that are defined within it."""
        self.variables: Variables = Variables(outer.variables if outer else None)
        self.contains = cache(lambda pattern: re.search(pattern, text) is not None)

    def note_sinks(self, meaning: Meaning, callee: str, line: int, text: Callable[[], str], given: Arguments) -> None:
        for sink in meaning.sinks:
            chosen = (value for key, value in given.items() if key in sink.arguments or "*" in sink.arguments)
            value = [taint for taint in values.merged(chosen) if sink.family not in taint.safe_for]
            if not value or len(self.routine.hazards) == _MOST_HAZARDS:
                continue
            if re.search(sink.when, text()) and not re.search(sink.unless, text()) and self.contains(sink.within):
                label = sink.label.format(callee)
                self.routine.hazards.append(Hazard(sink.family, line, label, sink.weight, sink.built, value))

    def note_return(self, value: Value) -> None:
        """Only what the routine fetches itself: its callers know what they gave it."""
        fetched = [taint for taint in value if taint.kind != "parameter"]
        self.routine.returns[:] = values.merged([self.routine.returns, fetched])


def sanitised(meaning: Meaning, text: Callable[[], str], value: Value) -> Value:
    for sanitiser in meaning.sanitisers:
        if value and re.search(sanitiser.when, text()):
            value = values.cleaned(value, sanitiser.families) if sanitiser.families else ()
    return value
