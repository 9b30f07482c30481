"""Sends objectives to scouts, in as few jobs as they survive, and remembers what came of each."""

import json
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ousast.plane.units import Units
from ousast.probe.oracles import Language, scout
from ousast.probe.runners.runner import Runner
from ousast.probe.runners.staging import Stage
from ousast.review.proving.objectives import Objective
from ousast.review.proving.scouted import Scouted
from ousast.sandbox.job import Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.storage import digest

TASK = "prove"
SECONDS = 120
"""For each language. What is left over waits for the next audit."""

_SECONDS_A_JOB = 45
_FEWEST_FOR_A_SCOUT = 32
"""Each scout loads the target anew."""
_INTERPRETERS = {"python": "python3", "node": "node"}


class Scouting(NamedTuple):
    language: Language
    runner: Runner
    stage: Stage
    sandbox: Sandbox
    units: Units

    def outcomes(self, objectives: Sequence[Objective], is_over: Callable[[], bool]) -> dict[str, Scouted]:
        """By objective, with all that earlier audits tried on the same code. One that is missing is untried."""
        launcher = scout(self.language, _INTERPRETERS[self.language], "tree", "objectives.json", "log")
        maker = digest(self.stage.folder.name, *launcher.files.values())
        known = {name: Scouted.stored(fields) for name, fields in self.units.results(TASK, maker).items()}
        deadline = time.monotonic() + SECONDS

        def send(share: Sequence[Objective]) -> dict[str, Scouted]:
            orders = json.dumps([one.orders | {"id": one.id} for one in share]).encode()
            files, limits = launcher.files | {"objectives.json": orders}, Limits(seconds=_SECONDS_A_JOB)
            job = self.runner.job(shlex.join(launcher.command), self.stage.inputs, files, limits)
            with self.sandbox.run(job) as result:
                fresh = dict(_logged(result.read("log") or b""))
            if not any(one.id in fresh for one in share) and not is_over():
                fresh = {share[0].id: Scouted(is_fatal=True)}  # It ends the scout, and must not hold up the rest.
            self.units.save(TASK, maker, fresh)
            return fresh

        while (waiting := [one for one in objectives if one.id not in known]) and time.monotonic() < deadline:
            if is_over():
                break
            scouts = max(1, min(self.sandbox.width(), len(waiting) // _FEWEST_FOR_A_SCOUT))
            for fresh in in_parallel(send, [waiting[first::scouts] for first in range(scouts)]):
                known |= fresh
        return known


def _logged(log: bytes) -> Iterator[tuple[str, Scouted]]:
    """The target ran in the process that wrote this."""
    for line in log.splitlines():
        with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
            fields = json.loads(line)
            yield str(fields["id"]), Scouted.read(fields)
