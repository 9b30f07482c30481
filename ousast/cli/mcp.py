"""`ousast mcp`."""

import sys

from ousast.agents.mcp.external_agent import ExternalAgent
from ousast.agents.tool_context import ToolContext
from ousast.cli.opening import probes_for
from ousast.cli.options import DEFAULT_AGENT, AgentOption, SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.targets import target_to_run


def mcp(
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    agent: AgentOption = DEFAULT_AGENT,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
) -> int:
    """Serve the agents' tools to an agent of your own, over MCP on stdin and stdout."""
    chosen = target_to_run(target, workspace, settings)
    context = ToolContext(chosen, agent, isolated=sandbox != "none")
    ExternalAgent(context, lambda: probes_for(chosen, sandbox, needs_harness=False)).serve(sys.stdin.buffer, _write)
    return 0


def _write(message: bytes) -> None:
    sys.stdout.buffer.write(message)
    sys.stdout.buffer.flush()
