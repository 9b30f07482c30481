"""The agents of a replay. Their probes and drivers run again, so what they found is confirmed anew."""

import threading
from collections.abc import Sequence

from ousast.agents import session, toolbox
from ousast.agents.driving import add_driver
from ousast.agents.probing import SessionContext, probe
from ousast.errors import Cancelled
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeService, service_for
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord
from ousast.models.replay import ReplayClient

_REPEATED = (probe.__name__, add_driver.__name__)
"""The other tools only read, or change cards, which a replay leaves as they are."""


def replay_agents(services: Sequence[ProbeService], client: ReplayClient, run: str, ending: threading.Event) -> None:
    for unit in client.recorded(ModelJob.AGENTS):
        recorded, agent = unit.record, str(unit.agent)
        record = LaunchRecord(card=recorded.card, harness=recorded.harness, continued=recorded.continued)
        with client.launch(ModelJob.AGENTS, agent, record) as launch:
            context = SessionContext(service_for(services, recorded.harness), Finder(agent, run), None)
            conversation = session.new_conversation(for_runner=not context.admission)
            context.begin(record)
            for _ in launch.turns:
                if ending.is_set():
                    raise Cancelled("The replay was stopped.")
                for call in launch.ask(conversation).tool_calls[: toolbox.MOST_CALLS_IN_A_TURN]:
                    if call.name in _REPEATED:
                        toolbox.answer(context, call)
            record.outcome, record.turn_capped = recorded.outcome, recorded.turn_capped
