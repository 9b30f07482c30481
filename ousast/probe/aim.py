"""Whether an input reached the function that it was meant for, and if not, how near it came."""

from collections.abc import Mapping

from ousast.errors import UsageError
from ousast.probe.coverage import edge_numbers, edge_set
from ousast.probe.prober import Prober
from ousast.source.index import Index
from ousast.workspace import Target


class Aim:
    def __init__(self, target: Target, prober: Prober, symbol: str) -> None:
        self._prober = prober
        self._index = Index(target)
        self._wanted = self._index.definitions(symbol)
        if not self._wanted:
            raise UsageError(f"The target defines no function `{symbol}`.")

    def measure(self, hits_by_harness: Mapping[str | None, bytes]) -> tuple[bool | None, str | None]:
        """Reached or not, and the nearest caller that was. Without counters, neither is known."""
        if not any(hits_by_harness.values()):
            return None, None
        lines: dict[str, set[int]] = {}
        for harness in self._prober.harnesses:
            if hits := hits_by_harness.get(harness.name):
                places = self._prober.edges(harness)
                for place in filter(None, (places[edge] for edge in edge_numbers(edge_set(hits[: len(places)])))):
                    lines.setdefault(place.file, set()).add(place.line)
        ring, seen = list(self._wanted), set(self._wanted)
        while ring:
            for function in ring:
                if any(function.first_line <= line <= function.last_line for line in lines.get(function.file, ())):
                    return function in self._wanted, function.name
            callers = dict.fromkeys(call.caller for function in ring for call in self._index.callers(function))
            ring = [caller for caller in callers if caller not in seen]
            seen.update(ring)
        return False, None
