"""Opens a conversation with a prompt and tools, and checks a model's calls against the tools' declarations."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from importlib.resources import files
from typing import Any, TypeVar

from ousast.agents import tools
from ousast.agents.probing import add_driver, probe
from ousast.agents.tools import ToolContext
from ousast.declaration import Parameter, parameters
from ousast.errors import UsageError
from ousast.models.client import Launch
from ousast.models.conversation import Conversation, Finish, Reply, ToolCall, ToolSpec

T = TypeVar("T")

TOOLS: dict[str, Callable[..., str]] = {
    tool.__name__: tool
    for tool in (tools.read, tools.search, tools.show_patch, probe, add_driver, tools.note, tools.close)
}

MOST_CALLS_IN_A_TURN = 8

_LONGEST_COMPLAINT = 1500
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def specification(tool: Callable[..., object]) -> ToolSpec:
    return ToolSpec(tool.__name__, tool.__doc__ or "", _schema(parameters(tool)))


def sole_call(tool: Callable[..., T], reply: Reply) -> T:
    """Run the reply's call of `tool`. Raise UsageError unless the reply is exactly one valid call of that tool."""
    if [call.name for call in reply.tool_calls] != [tool.__name__]:
        raise UsageError(f"Answer with one call of {tool.__name__}.")
    return tool(**_arguments(reply.tool_calls[0], parameters(tool)))


def ask_once(
    launch: Launch, conversation: Conversation, tool: Callable[..., T], otherwise: str
) -> tuple[T | None, Reply]:
    """Ask the model a question that it must answer by calling `tool`. Return the tool's result and the reply.

    Without a valid call the result is None, and the outcome in the ledger is `otherwise`, "refused" or "cut_off".
    """
    reply = launch.ask(conversation)
    try:
        return sole_call(tool, reply), reply
    except UsageError:
        launch.record.outcome = otherwise if reply.finish is Finish.STOP else reply.finish
        return None, reply


def answer(context: ToolContext, call: ToolCall, tools: Mapping[str, Callable[..., str]] = TOOLS) -> str:
    """Run one tool call and return its result. A mistake is returned as text, so that the model can correct it."""
    try:
        if call.name not in tools:
            raise UsageError(f"There is no such tool. Use {', '.join(tools)}.")
        return tools[call.name](context, **_arguments(call, parameters(tools[call.name])))
    except UsageError as error:
        return f"Error: {error}"[:_LONGEST_COMPLAINT]


def answer_all(context: ToolContext, reply: Reply, tools: Mapping[str, Callable[..., str]] = TOOLS) -> list[str]:
    """Run the tool calls in a model's reply, and return one result for each."""
    results = [answer(context, call, tools) for call in reply.tool_calls[:MOST_CALLS_IN_A_TURN]]
    not_run = f"Not run: at most {MOST_CALLS_IN_A_TURN} calls in a turn."
    return results + [not_run] * (len(reply.tool_calls) - len(results))


def _schema(declared: list[Parameter]) -> dict[str, Any]:
    properties = {
        one.name: {"type": "string", "description": one.help} | ({"enum": list(one.choices)} if one.choices else {})
        for one in declared
    }
    return {"type": "object", "properties": properties, "required": [one.name for one in declared if one.required]}


def _arguments(call: ToolCall, declared: list[Parameter]) -> dict[str, str]:
    try:
        given = json.loads(call.arguments or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not valid JSON: {error}.") from error
    if not isinstance(given, dict):
        raise UsageError("The arguments must be a JSON object.")
    # Some models fill every optional field with null or "". An empty text is meant only if it is the sole argument.
    arguments = {name: value for name, value in given.items() if value is not None}
    if len(arguments) > 1:
        arguments = {name: value for name, value in arguments.items() if value != ""}
    if arguments.keys() - {one.name for one in declared}:
        raise UsageError(f"{call.name} takes only {', '.join(one.name for one in declared)}.")
    for one in declared:
        if one.required or one.name in arguments:
            _check(one, arguments.get(one.name))
    return arguments


def _check(parameter: Parameter, value: object) -> None:
    if not isinstance(value, str):
        raise UsageError(f"`{parameter.name}` must be given as a string.")
    if _SURROGATE.search(value):
        raise UsageError(f"`{parameter.name}` is not valid Unicode. For raw bytes, probe with a script.")
    if parameter.choices and value not in parameter.choices:
        raise UsageError(f"`{parameter.name}` must be one of {', '.join(parameter.choices)}.")


def opening(prompt: str, tools: Iterable[Callable[..., object]], *addenda: str) -> Conversation:
    """Start a conversation with these prompt files and tools. This start never varies, so providers can cache it."""
    texts = ((files("ousast") / f"prompts/{name}.md").read_text() for name in (prompt, *addenda))
    return Conversation("\n".join(texts), [*map(specification, tools)])
