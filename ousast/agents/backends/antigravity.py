"""Starts Antigravity, and reads its events. This follows its documentation, and is untested against the real CLI."""

from ousast.agents.backends.cli import Cli, CliCommand, Setup
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.errors import UsageError
from ousast.models.model import Model


class AntigravityStream(Stream):
    """Reads Antigravity's output. Only its final token total is used, because some of its steps report no tokens."""

    def _on_event(self, event: Event) -> None:
        match event:
            case {"event": "result", "result": result}:
                self.concluded = str(result["status"]).lower() == "success"
                if self.concluded:
                    self.words.append(result.get("response"))
                else:
                    self.complain(result.get("error") or result)
                usage = result["usage"]
                read, thinking = usage.get("cache_read_tokens"), usage.get("thinking_tokens")
                self.total = counted(usage["input_tokens"], read, None, usage["output_tokens"], thinking)


class Antigravity(Cli):
    program = "agy"
    stream = AntigravityStream
    account_variables = ("GOOGLE_*",)
    key_variables = ("GOOGLE_API_KEY",)
    keeps_own_tools = True
    overhead = 30_000

    def __init__(self, model: Model, path: str) -> None:
        super().__init__(model, path)
        if not self.uses_own_login:
            raise UsageError(f"Antigravity takes no `base_url` or `key_env`, which the model `{model.name}` has.")

    def command(self, setup: Setup) -> CliCommand:
        setup.write("work/.agents/mcp_config.json", {"mcpServers": {SERVER: setup.server}})
        arguments = [
            *("-p", f"{setup.system}\n\n{setup.prompt}", "--output-format", "stream-json", *self._model_flag()),
            *("--dangerously-skip-permissions", "--print-timeout", f"{TOOL_SECONDS // 60}m"),
        ]
        return CliCommand(arguments, {})
