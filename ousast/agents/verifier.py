"""Asks a model whether a crash is a real bug or a misuse of the API, when only a model-written driver triggers it.

Each crash gets one call, in a new conversation that is independent of the agent that wrote the driver.
"""

import time
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, NamedTuple

from ousast.agents import toolbox
from ousast.cards.driver_admission import DriverAdmission
from ousast.findings.crashes import DriverVerdict, FiledCrash, FindingStatus
from ousast.findings.probes import ProbeService
from ousast.models.client import Client
from ousast.models.conversation import UNANSWERED, Finish
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord
from ousast.runners.native.added.vetting import read_driver
from ousast.runners.native.build.manifest import NativeHarness
from ousast.runners.native.drivers.api import ApiFunction
from ousast.runners.native.runner import NativeRunner
from ousast.source.caps import clip

_POLL_SECONDS = 0.2
_REPORT_LINES = 48
_CONTRACT_CHARACTERS = 14_000
_CALLERS = 2
_LONGEST_WHY = 400


def decide(
    why: Annotated[str, "The evidence, in one or two sentences."],
    verdict: Annotated[Literal["sound", "misuse", "unclear"], "On the driver."],
) -> tuple[DriverVerdict, str]:
    """Give your verdict."""
    return DriverVerdict(verdict), clip(" ".join(why.split()), _LONGEST_WHY)


class Verifier(NamedTuple):
    probes: ProbeService
    runner: NativeRunner
    client: Client
    say: Callable[[str], None]

    def work(self, all_are_filed: Callable[[], bool]) -> bool:
        """Have a model judge unverified crashes as they are filed, until `all_are_filed()` is true.

        Return whether every such crash got a verdict.
        """
        asked: set[str] = set()
        while True:
            is_last = all_are_filed()
            while due := [(entry, harness) for entry, harness in self._waiting() if entry.id not in asked]:
                asked.add(due[0][0].id)
                try:
                    self._check(*due[0])
                except (BudgetExhausted, ProviderError, ContextOverflow) as error:
                    self._put_off(due[0][0], str(error))
            if is_last:
                return not self._waiting()
            time.sleep(_POLL_SECONDS)

    def _waiting(self) -> list[tuple[FiledCrash, NativeHarness]]:
        probes = self.probes
        harnesses = {harness.name: harness for harness in self.runner.harnesses}
        return [
            (entry, harnesses[entry.harness])
            for entry in probes.crashes.all()
            if entry.status is FindingStatus.UNVERIFIED and not entry.review and entry.harness in harnesses
        ]

    def _check(self, entry: FiledCrash, harness: NativeHarness) -> None:
        conversation = toolbox.opening("verify", [decide])
        conversation.add_user("\n\n".join(self._evidence(entry, harness)))
        with self.client.launch(ModelJob.VERIFY, "verifier", LaunchRecord(findings=[entry.id]), "decision") as launch:
            answer, reply = toolbox.ask_once(launch, conversation, decide, DriverVerdict.UNCLEAR)
            if reply.finish is not Finish.STOP:
                self._put_off(entry, UNANSWERED[reply.finish])
                return
            review, why = answer or (DriverVerdict.UNCLEAR, "The model gave no verdict.")
            launch.record.outcome = review
        self.probes.confirmer.settle(entry, review, why)
        self.say(f"The driver behind {entry.title}: {review}")

    def _put_off(self, entry: FiledCrash, why: str) -> None:
        self.say(f"{entry.title} stays unverified until the next audit. {why}")

    def _evidence(self, entry: FiledCrash, harness: NativeHarness) -> Iterator[str]:
        interface = self.runner.interface
        reading = read_driver(harness.unit, interface)
        expanded = "\n".join(f"{at} {line}" for at, line in reading.lines.items())
        yield f"The driver, {harness.unit.file}:\n{DriverAdmission(self.probes, self.runner).for_a_model(expanded)}"
        report = (self.probes.crashes.folder(entry) / "sanitizer.txt").read_text(errors="replace")
        yield "\n".join(["The report:", *report.partition("SUMMARY:")[0].strip().splitlines()[:_REPORT_LINES]])

        def is_off_the_stack(function: ApiFunction) -> bool:
            return function.symbol not in entry.frames

        called = sorted(reading.called(interface), key=is_off_the_stack)
        contracts = [list(interface.contract(function, _CALLERS)) for function in called]
        # Callers are left out when there is no room for them, but a declaration never is.
        room = _CONTRACT_CHARACTERS - sum(len(declaration) for declaration, *_ in contracts)
        for declaration, *callers in contracts:
            yield declaration
            for caller in callers:
                if (room := room - len(caller)) >= 0:
                    yield caller
