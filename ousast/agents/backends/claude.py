"""Starts Claude Code, and reads its events."""

from pathlib import Path
from typing import Any

from ousast.agents.backends.cli import PROXIES, RETRIES, Cli, CliCommand, Setup, home, matching, own_settings, table
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.meter.usage import Usage, read_usage
from ousast.models.conversation import Finish
from ousast.models.model import Model

_SWITCHED_OFF = (
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "DISABLE_COMPACT",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY",
)
_ACCOUNT_SETTINGS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "modelOverrides"),
)
_FINISHES = {"max_tokens": Finish.CUT_OFF, "refusal": Finish.REFUSED}
_TOTALS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_UNANSWERED = "a request whose reply has not begun"


class ClaudeStream(Stream):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._opening_usage: dict[str, Any] = {}

    def _on_event(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init", "tools": list(tools)}:
                self.own_tools += (tool for tool in tools if not tool.startswith(f"mcp__{SERVER}__"))
            case {"type": "system", "status": "requesting"}:
                self.requests[_UNANSWERED] = None
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._begin(message)
                self._opening_usage = message["usage"]
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage, "delta": delta}}:
                counts = self._opening_usage | {name: count for name, count in usage.items() if count is not None}
                self.requests[event["api_message_id"]] = read_usage({"usage": counts}) or Usage()
                self.finish = _FINISHES.get(delta.get("stop_reason"), self.finish)
            case {"type": "assistant", "message": message} if message["model"] != "<synthetic>":
                if message["id"] not in self.requests:
                    self._begin(message)
                self.words += (block["text"] for block in message["content"] if block["type"] == "text")
            case {"type": "result"}:
                self._close(event)

    def _begin(self, message: Event) -> None:
        self.requests.pop(_UNANSWERED, None)
        self.requests[message["id"]] = None
        self.served_model = str(message["model"])

    def _close(self, result: Event) -> None:
        self.concluded = result.get("terminal_reason") in ("completed", "max_turns", "budget_exhausted")
        if not self.concluded:
            self.complain(result.get("result") or result.get("errors"), result.get("api_error_status"))
        self.requests.pop(_UNANSWERED, None)
        # The total comes from `modelUsage`, because `usage` can miss the last request.
        self.total = counted(*(sum(model[name] for model in result["modelUsage"].values()) for name in _TOTALS))


class Claude(Cli):
    program = "claude"
    stream = ClaudeStream
    stops_cleanly = False
    account_variables = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_CUSTOM_OAUTH_URL"),
        *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE"),
        *("AWS_*", "AZURE_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
        *("GOOGLE_APPLICATION_*", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "CLOUDSDK_*"),
    )
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def __init__(self, model: Model, path: str) -> None:
        """Copy from the user's Claude Code settings only those that choose the API server and the account.

        The others are left out because they can add hooks, which run commands.
        """
        super().__init__(model, path)
        file = home("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        own = own_settings(file) if self.uses_own_login else {}
        variables = {name: str(value) for name, value in table(own, "env").items()}
        self._own_variables = matching(variables, (*self.account_variables, *PROXIES, "NODE_EXTRA_CA_CERTS"))
        self._own_settings = {name: own[name] for name in _ACCOUNT_SETTINGS if name in own}
        has_own_key = "apiKeyHelper" in own or any(map(variables.get, self.key_variables))
        if self.uses_own_login and not has_own_key:
            self._refuse_login_at("ANTHROPIC_BASE_URL", variables)

    def command(self, setup: Setup) -> CliCommand:
        arguments = [
            *("-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages", *self._model_flag()),
            *("--mcp-config", setup.write("mcp.json", {"mcpServers": {SERVER: setup.server}}), "--strict-mcp-config"),
            *("--allowedTools", f"mcp__{SERVER}", "--permission-mode", "dontAsk", "--tools", ""),
            *("--system-prompt-file", setup.write("system.md", setup.system), "--setting-sources", ""),
            *("--disable-slash-commands", "--no-session-persistence"),
        ]
        if self._own_settings:
            arguments += ["--settings", setup.write("settings.json", self._own_settings)]
        variables = self._own_variables | dict.fromkeys(_SWITCHED_OFF, "1")
        variables |= {
            "ENABLE_TOOL_SEARCH": "false",
            "CLAUDE_CODE_PROMPT_CACHE_TTL": "5m",
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(setup.output_limit),
            "MCP_TOOL_TIMEOUT": str(TOOL_SECONDS * 1000),
            "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(TOOL_SECONDS * 1000),
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
            "XDG_CACHE_HOME": str(setup.folder / "cache"),
        }
        if not self.uses_own_login:
            variables["CLAUDE_CONFIG_DIR"] = str(setup.folder / "claude")
        return CliCommand(arguments, variables | self._endpoint("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""))
