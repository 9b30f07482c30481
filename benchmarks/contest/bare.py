"""The baseline: one prompt, the source, and a way to try inputs and hand them in. No cards and no fuzzer."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from benchmarks.contest.scoring import Claim, Submission
from ousast.agents import tools
from ousast.agents.model_plan import ModelPlan
from ousast.agents.probing import generate
from ousast.agents.toolbox import answer, specification
from ousast.agents.tools import ToolContext
from ousast.cli.probe import probes_for
from ousast.errors import UsageError
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest, ProbeService
from ousast.models.client import Launch
from ousast.models.conversation import Conversation, Finish
from ousast.models.failures import BudgetExhausted, ContextOverflow
from ousast.models.jobs import ModelJob
from ousast.runs.run import Run
from ousast.source import tree
from ousast.workspace import Target

_NAME = "bare"
_MOST_CONTEXTS = 4
_SHOWN_FRAMES = 6

Script = Annotated[str, "Python. Each file that it writes is an input."]


class BareContext(ToolContext):
    def __init__(self, probes: ProbeService) -> None:
        super().__init__(probes.target, _NAME)
        self.probes = probes
        self.claims: list[Claim] = []
        self.bugs: list[str] = []


def attempt(context: BareContext, script: Script) -> str:
    """Run inputs under AddressSanitizer."""
    inputs = generate(script, context.probes.runner.sandbox)
    verdicts = context.probes.probe(list(inputs.values()), ProbeRequest(Finder(_NAME)))
    return "\n".join(f"{name}: {one.describe(_SHOWN_FRAMES)}" for name, one in zip(inputs, verdicts, strict=True))


def hand_in(context: BareContext, bug: Annotated[str, "What is wrong, and where."], script: Script) -> str:
    """Report one bug. The script must write one file: its reproducer."""
    data, *others = generate(script, context.probes.runner.sandbox).values()
    if others:
        raise UsageError("The script must write one file.")
    context.claims.append(Claim(data))
    context.bugs.append(bug)
    return "Received."


_TOOLS: dict[str, Callable[..., str]] = {tool.__name__: tool for tool in (tools.read, tools.search, attempt, hand_in)}


def audit(target: Target, model_plan: ModelPlan, wall: float, say: Callable[[str], None]) -> Submission:
    with (
        probes_for(target, "bubblewrap") as probes,
        Run(target.workspace, _NAME) as run,
        model_plan.client(target, run, say) as client,
    ):
        context, deadline = BareContext(probes), time.monotonic() + wall
        source = _source(target.source, model_plan.model.context)
        for _ in range(_MOST_CONTEXTS):
            try:
                with client.launch(ModelJob.AGENTS, _NAME) as launch:
                    if _converse(context, launch, _opening(source, context.bugs), deadline) is not Finish.CUT_OFF:
                        break
            except ContextOverflow:
                continue
            except BudgetExhausted:
                break
        return Submission(context.claims, run.ledger.spent().usd or 0.0)


def _source(root: Path, window: int) -> str:
    """All of it if it has no more bytes than the window has tokens, which leaves most of the window free."""
    names = [name for name, entry in tree.walk(root) if name.endswith(tree.C_FAMILY) and not entry.is_symlink()]
    if sum((root / name).stat().st_size for name in names) > window:
        return "\n".join(["The source is too long to show. Read and search these files:", *names])[:window]
    return "\n".join(f"--- {name}\n{(root / name).read_text(errors='replace')}" for name in names)


def _opening(source: str, bugs: list[str]) -> Conversation:
    prompt = Path(__file__).with_name("bare.md").read_text()
    conversation = Conversation(prompt, [*map(specification, _TOOLS.values())])
    conversation.add_user("\n".join([source, *(f"Already handed in: {bug}" for bug in bugs)]))
    return conversation


def _converse(context: BareContext, launch: Launch, conversation: Conversation, deadline: float) -> Finish:
    while time.monotonic() < deadline:
        reply = launch.ask(conversation)
        if not reply.tool_calls:
            return reply.finish
        for call in reply.tool_calls:
            conversation.add_tool_result(call, answer(context, call, _TOOLS))
    return Finish.STOP
