"""Starts Grok Build, and reads its events. This follows its documentation, and is untested against the real CLI."""

from ousast.agents.backends.cli import Cli, CliCommand, Setup, home
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.meter.usage import Usage


class GrokStream(Stream):
    def _on_event(self, event: Event) -> None:
        match event:
            case {"type": "text", "data": text}:
                self.words.append(text)
            case {"type": "usage", "usage": usage}:
                self.requests[len(self.requests)] = _usage(usage)
            case {"type": "error"}:
                self.complain(event.get("message") or event)
            case {"type": "end"}:
                self.concluded = not self.complaint
                self.served_model = next(iter(event.get("modelUsage") or ()), None)
                if event.get("usage_is_incomplete"):
                    self.requests[len(self.requests)] = Usage()
                else:
                    self.total = _usage(event["usage"])


def _usage(usage: Event) -> Usage:
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    return counted(usage["input_tokens"], read, written, usage["output_tokens"], usage.get("reasoning_tokens"))


class Grok(Cli):
    program = "grok"
    stream = GrokStream
    account_variables = ("XAI_*", "GROK_MODELS_BASE_URL")
    key_variables = ("XAI_API_KEY",)
    keeps_own_tools = True
    overhead = 30_000

    def command(self, setup: Setup) -> CliCommand:
        server = setup.server | {"tool_timeout_sec": TOOL_SECONDS}
        setup.write("grok/config.toml", {"mcp_servers": {SERVER: server}})
        if self.uses_own_login:
            setup.link("grok/auth.json", home("GROK_HOME", ".grok") / "auth.json")
        arguments = [
            *("--prompt-file", setup.write("prompt.md", setup.prompt), "--output-format", "streaming-json"),
            *("--always-approve", "--no-auto-update", *self._model_flag(), "--cwd", str(setup.work)),
            *("--disable-web-search", "--no-subagents", "--no-memory", "--system-prompt-override", setup.system),
        ]
        endpoint = self._endpoint("XAI_API_KEY", "GROK_MODELS_BASE_URL", "/v1")
        return CliCommand(arguments, {"GROK_HOME": str(setup.folder / "grok")} | endpoint)
