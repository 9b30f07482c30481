"""Starts Gemini CLI, and reads its events.

It is given a temporary home folder. That keeps the user's extensions out, and the CLI writes its transcript there.
"""

import os
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

from ousast.agents.backends.cli import RETRIES, Cli, CliCommand, Setup, home, matching, own_settings
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.meter.usage import Usage
from ousast.models.apis.draft import MISSHAPEN

_NO_SIDE_REQUESTS: dict[str, object] = {"compressionThreshold": 1, "disableLoopDetection": True}
_LEAN: dict[str, object] = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1 + RETRIES},
    "telemetry": {"enabled": False},
    "context": {"includeDirectoryTree": False},
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False},
    "advanced": {"ignoreLocalEnv": True},
    "model": _NO_SIDE_REQUESTS,
}
_POLICY = [
    {"toolName": "*", "decision": "deny", "priority": 100},
    {"mcpName": SERVER, "toolName": "*", "decision": "allow", "priority": 200},
]
_GOOGLE_LOGIN = "oauth_creds.json"
_LOGIN_FILES = (_GOOGLE_LOGIN, "google_accounts.json", "gemini-credentials.json", ".env")
_BY_KEY = "gemini-api-key"
_VERTEX = "vertex-ai"
_NO_LOGIN_STATUS = 41


class GeminiStream(Stream):
    session_files = ".gemini/tmp/*/chats/session-*.jsonl"

    def exited(self, status: int, stderr: str) -> None:
        """Record why the CLI exited. After a failed request, its exit status is the HTTP status modulo 256."""
        super().exited(status, stderr)
        if self.complaint and (status == _NO_LOGIN_STATUS or status + 256 >= 400):
            self.complain(self.complaint.message, 401 if status == _NO_LOGIN_STATUS else status + 256)

    def _on_event(self, event: Event) -> None:
        match event:
            case {"type": "init", "model": str(model)} if model.startswith("auto"):
                self.requests["the one that picks a model, which only the closing sum counts"] = Usage()
            case {"type": "message", "role": "assistant", "content": text}:
                self.words.append(text)
            case {"type": "tool_result", "status": "success", "tool_id": str(call)}:
                if not call.startswith(f"mcp_{SERVER}_"):
                    self.own_tools.append(call.partition("__")[0])
            case {"type": "result", "stats": stats}:
                error = event.get("error") or {}
                self.concluded = event["status"] == "success" or error.get("type") == "FatalTurnLimitedError"
                if not self.concluded:
                    self.complain(error.get("message"))
                output = stats["total_tokens"] - stats["input_tokens"]
                self.total = counted(stats["input"], stats["cached"], None, output, output - stats["output_tokens"])
                if used := {name: own["total_tokens"] for name, own in stats["models"].items() if own["total_tokens"]}:
                    self.served_model = max(used, key=used.__getitem__)

    def _on_session_line(self, line: Event) -> None:
        match line:
            case {"type": "gemini", "id": request, "tokens": {"input": prompt, "cached": read, "output": output}}:
                thoughts = line["tokens"]["thoughts"]
                self.requests[request] = counted(prompt - read, read, None, output + thoughts, thoughts)
                self.served_model = str(line["model"])
            case {"type": "gemini", "id": request}:
                self.requests.setdefault(request, Usage())


class GeminiCli(Cli):
    program = "gemini"
    stream = GeminiStream
    account_variables = ("GEMINI_API_KEY", "GEMINI_MODEL", "GOOGLE_*")
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")

    def command(self, setup: Setup) -> CliCommand:
        limit = {"generateContentConfig": {"maxOutputTokens": setup.output_limit}}
        settings = _LEAN | {
            "security": {"auth": {"selectedType": _BY_KEY}},
            "mcpServers": {SERVER: setup.server | {"trust": True, "timeout": TOOL_SECONDS * 1000}},
            "modelConfigs": {"customOverrides": [{"match": {"overrideScope": "core"}, "modelConfig": limit}]},
        }
        if self.uses_own_login:
            settings["security"] = {"auth": {"selectedType": _borrow_login(setup)}}
            if chosen := _own_setting("model", "name"):
                settings["model"] = _NO_SIDE_REQUESTS | {"name": chosen}
        setup.write(".gemini/settings.json", settings)
        arguments = [
            *("-o", "stream-json", "-p", "", *self._model_flag(), "--skip-trust", "-e", "none"),
            *("--allowed-mcp-server-names", SERVER, "--policy", setup.write("policy.toml", {"rule": _POLICY})),
        ]
        variables = {
            "GEMINI_CLI_HOME": str(setup.folder),
            "GEMINI_SYSTEM_MD": setup.write("system.md", setup.system),
            "GEMINI_TELEMETRY_ENABLED": "false",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NO_BROWSER": "true",
        }
        return CliCommand(arguments, variables | self._endpoint("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""))

    def _account_from_environment(self) -> dict[str, str]:
        """Return the environment variables for the account.

        API keys are included only if the user's login needs one.
        """
        keys = matching(os.environ, self.key_variables) if _chosen_login() in (_BY_KEY, _VERTEX) else {}
        return super()._account_from_environment() | keys


def _own_folder() -> Path:
    return home("GEMINI_CLI_HOME", "") / ".gemini"


def _own_setting(*path: str) -> str | None:
    settings = own_settings(_own_folder() / "settings.json")
    with suppress(*MISSHAPEN):
        return str(reduce(getitem, path, settings))
    return None


def _borrow_login(setup: Setup) -> str:
    """Link the user's login files into the CLI's private folder, and return the kind of login."""
    for name in _LOGIN_FILES:
        setup.link(f".gemini/{name}", _own_folder() / name)
    return _chosen_login() or ("oauth-personal" if (_own_folder() / _GOOGLE_LOGIN).exists() else _BY_KEY)


def _chosen_login() -> str | None:
    by_variable = _VERTEX if os.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else None
    return _own_setting("security", "auth", "selectedType") or by_variable
