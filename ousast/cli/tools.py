"""The agents' tools as commands, made from the same declarations."""

from collections.abc import Callable
from functools import update_wrapper

from ousast.agents import tools
from ousast.agents.tool_context import ToolContext
from ousast.cli.options import DEFAULT_AGENT, AgentOption, SandboxOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_lines
from ousast.workspace import find_target


def _command(tool: Callable[..., str]) -> Callable[..., int]:
    def command(*words: str, target: TargetOption = None, workspace: WorkspaceOption = None, **options: str) -> int:
        agent, isolated = options.pop("agent", DEFAULT_AGENT), options.pop("sandbox", None) != "none"
        print_lines([tool(ToolContext(find_target(target, workspace), agent, isolated=isolated), *words, **options)])
        return 0

    return update_wrapper(command, tool, assigned=("__name__", "__doc__"))


def _for_holder(tool: Callable[..., str]) -> Callable[..., int]:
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
note = _for_holder(tools.note)
close = _for_holder(tools.close)
