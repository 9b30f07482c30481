"""Tries the markers on entry points, in as few jobs as they survive, and remembers what came of each."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ousast.review.case import Case
from ousast.review.proving.entry_points import EntryPoint, sinks_of
from ousast.runners.testcases.marker_search import MarkerResult, MarkerSearch
from ousast.runs.units import Units
from ousast.sandbox.parallel import in_parallel
from ousast.storage import digest

SECONDS = 120
"""For each language. What is left over waits for the next audit."""

_TASK, _HUNTED = "prove", "prove-hunted"
_FEWEST_FOR_A_JOB = 32
"""Each job loads the target anew."""


class CachedSearch(NamedTuple):
    search: MarkerSearch
    units: Units

    def outcomes(self, objectives: Sequence[EntryPoint], is_over: Callable[[], bool]) -> dict[str, MarkerResult]:
        """By objective, with all that earlier audits tried on the same code. One that is missing is untried."""
        maker = self._maker()
        known = {name: MarkerResult.stored(fields) for name, fields in self.units.results(_TASK, maker).items()}
        self.search.log_lines(known)  # They outlast a staged tree that was cleaned away.
        deadline = time.monotonic() + SECONDS

        def send(share: Sequence[EntryPoint]) -> dict[str, MarkerResult]:
            fresh = self.search.send([one.orders | {"id": one.id} for one in share])
            if not any(one.id in fresh for one in share) and not is_over():
                fresh = {share[0].id: MarkerResult(is_fatal=True)}  # It must not hold up the rest.
            self.units.save(_TASK, maker, fresh)
            return fresh

        while (waiting := [one for one in objectives if one.id not in known]) and time.monotonic() < deadline:
            if is_over():
                break
            jobs = max(1, min(self.search.sandbox.width(), len(waiting) // _FEWEST_FOR_A_JOB))
            for fresh in in_parallel(send, [waiting[first::jobs] for first in range(jobs)]):
                known |= fresh
        return known

    def follow(self, testcase: str, cases: Sequence[Case]) -> None:
        """Finds out whether a hunt's testcase runs the lines of these cases."""
        orders = {"id": digest(testcase), "testcases": [testcase], "sinks": sinks_of(cases)}
        self.units.save(_HUNTED, self._maker(), self.search.send([orders]))

    def run_by_hunts(self, cases: Sequence[Case]) -> list[Case]:
        """Those whose lines were run by a testcase that was followed, in this audit or in one of the same code."""
        followed = [MarkerResult.stored(fields) for fields in self.units.results(_HUNTED, self._maker()).values()]
        return [case for case in cases if any(one.has_run(case.lead.file, case.lead.line) for one in followed)]

    def _maker(self) -> str:
        return digest(self.search.executor.stage.folder.name, *self.search.launcher.files.values())
