"""The agents' tools as commands, made from the tools' own declarations, and `ousast mcp`, which serves them."""

import sys
from collections.abc import Callable
from functools import update_wrapper

from ousast.agents import tools
from ousast.agents.tools import ToolContext
from ousast.cli.options import DEFAULT_AGENT, AgentOption, SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_lines
from ousast.workspace import find_target


def _command(tool: Callable[..., str]) -> Callable[..., int]:
    """Make a command that takes the tool's parameters, `--target` and `--workspace`, and prints the tool's answer."""

    def command(*words: str, target: TargetOption = None, workspace: WorkspaceOption = None, **options: str) -> int:
        agent, isolated = options.pop("agent", DEFAULT_AGENT), options.pop("sandbox", None) != "none"
        print_lines([tool(ToolContext(find_target(target, workspace), agent, isolated=isolated), *words, **options)])
        return 0

    return update_wrapper(command, tool, assigned=("__name__", "__doc__"))


def _with_agent(tool: Callable[..., str]) -> Callable[..., int]:
    inner = _command(tool)

    def command(*words: str, agent: AgentOption = DEFAULT_AGENT, **options: str) -> int:
        return inner(*words, agent=agent, **options)

    return update_wrapper(command, inner, assigned=("__name__", "__doc__"))


def _with_sandbox(tool: Callable[..., str]) -> Callable[..., int]:
    inner = _command(tool)

    def command(*words: str, sandbox: SandboxOption = "bubblewrap", **options: str) -> int:
        return inner(*words, sandbox=sandbox, **options)

    return update_wrapper(command, inner, assigned=("__name__", "__doc__"))


peek = _command(tools.read)
search = _command(tools.search)
show_patch = _with_sandbox(tools.show_patch)
note = _with_agent(tools.note)
close = _with_agent(tools.close)


def mcp(
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    agent: AgentOption = DEFAULT_AGENT,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
) -> int:
    """Serve the agents' tools to your own agent, over MCP on stdio."""
    # `peek` and `search` must start without these imports.
    from ousast.agents.mcp.external_agent import ExternalAgent
    from ousast.cards.manual_claims import runner_of_held_card
    from ousast.cli.probe import probes_for
    from ousast.cli.targets import target_to_run

    chosen = target_to_run(target, workspace, settings)
    context = ToolContext(chosen, agent, isolated=sandbox != "none")
    # The held card chooses the runner, so it is looked up anew at each call.
    server = ExternalAgent(
        context, lambda: probes_for(chosen, sandbox, runner=runner_of_held_card(chosen, agent), needs_harness=False)
    )
    server.serve(sys.stdin.buffer, _write)
    return 0


def _write(message: bytes) -> None:
    sys.stdout.buffer.write(message)
    sys.stdout.buffer.flush()
