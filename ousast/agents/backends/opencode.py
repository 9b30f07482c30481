"""Starts OpenCode, and reads its events.

OpenCode takes its providers from the user's own config, but keeps its data in a temporary folder.
"""

import json
import os
import re

from ousast.agents.backends.cli import Cli, CliCommand, Setup, home, matching, own_settings, table
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.models.conversation import Finish

_SWITCHED_OFF = (
    *("AUTOUPDATE", "AUTOCOMPACT", "PRUNE", "MODELS_FETCH", "SHARE", "LSP_DOWNLOAD"),
    *("PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS"),
)
_PACKAGES = {
    "openai-chat": ("@ai-sdk/openai-compatible", "/v1"),
    "ollama": ("@ai-sdk/openai-compatible", "/v1"),
    "openai-responses": ("@ai-sdk/openai", "/v1"),
    "anthropic": ("@ai-sdk/anthropic", "/v1"),
    "gemini": ("@ai-sdk/google", "/v1beta"),
}
_FINISHES = {"length": Finish.CUT_OFF, "content-filter": Finish.REFUSED}
_OTHER_PREFIXES = {"amazon": "AWS", "google": "GEMINI"}
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_KEY = "OUSAST_KEY"
_AGENT = "ousast"


class OpenCodeStream(Stream):
    def _on_event(self, event: Event) -> None:
        match event:
            case {"type": "step_start"}:
                self.requests[len(self.requests)] = None
                self.concluded = False
            case {"type": "step_finish", "part": {"tokens": tokens, "reason": reason}}:
                cache, output = tokens["cache"], tokens["output"] + tokens["reasoning"]
                usage = counted(tokens["input"], cache["read"], cache["write"], output, tokens["reasoning"])
                self.requests[len(self.requests) - (1 if self.in_flight else 0)] = usage
                self.concluded = reason != "tool-calls"
                self.finish = _FINISHES.get(reason, self.finish)
            case {"type": "text", "part": {"text": text}}:
                self.words.append(text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": {"status": "completed"}}}:
                if tool != "invalid" and not tool.startswith(f"{SERVER}_"):
                    self.own_tools.append(tool)
            case {"type": "error", "error": error}:
                data = error.get("data") or {}
                status = 401 if error.get("name") == "ProviderAuthError" else data.get("statusCode")
                self.complain(data.get("message") or error, status)


class OpenCode(Cli):
    program = "opencode"
    stream = OpenCodeStream
    account_variables = ("*_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "AWS_*", "AZURE_*", "GOOGLE_*")
    reports_late = True

    def command(self, setup: Setup) -> CliCommand:
        agent = {
            "mode": "primary",
            "prompt": f"{{file:{setup.write('system.md', setup.system)}}}",
            "permission": {"*": "deny", f"{SERVER}_*": "allow"},
        }
        settings: dict[str, object] = {
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
            "mcp": {SERVER: {"type": "local", "command": setup.relay, "timeout": TOOL_SECONDS * 1000}},
            "agent": {_AGENT: agent},
        }
        variables = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF} | {
            "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX": str(setup.output_limit),
            "OPENCODE_CONFIG_DIR": str(setup.folder / "opencode"),
            "XDG_DATA_HOME": str(setup.folder / "data"),
            "XDG_STATE_HOME": str(setup.folder / "state"),
        }
        # OpenCode would fetch its plugin library from npm into each new config folder that does not seem to have it.
        setup.write("opencode/package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
        (setup.folder / "opencode/node_modules").mkdir()
        model = self._model_flag()
        if self.uses_own_login:
            login = home("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
            setup.link("data/opencode/auth.json", login)
            if not (self.model.id or login.exists() or "OPENCODE_API_KEY" in self._account_from_environment()):
                # OpenCode would fall back on a free hosted model, which the user has never chosen to trust.
                settings["disabled_providers"] = ["opencode"]
            setup.link("state/opencode/model.json", home("XDG_STATE_HOME", ".local/state") / "opencode/model.json")
        else:
            variables |= {_KEY: self.key, "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
            name, provider = self._provider()
            settings |= {"enabled_providers": [name], "provider": {name: provider}}
            model = [f"--model={name}/{self.model.id}"] if self.model.base_url else model
        # Without a title, OpenCode would pay a model to write one, and would not report that call.
        arguments = ["run", "--format", "json", *model, "--pure", "--agent", _AGENT, "--title", "audit"]
        return CliCommand(arguments, variables | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)})

    def bar_requests(self, setup: Setup) -> None:
        """Stop further requests by making AGENTS.md a named pipe. OpenCode reads it before each request, and hangs."""
        os.mkfifo(setup.folder / "opencode/AGENTS.md")

    def _account_from_environment(self) -> dict[str, str]:
        """Return the environment variables of only those providers that the user has chosen.

        OpenCode might send the source to any provider whose key it is given.
        """
        folder = home("XDG_CONFIG_HOME", ".config") / "opencode"
        configs = [own_settings(folder / name) for name in _CONFIG_FILES]
        models = (str(model) for model in (self.model.id, *(config.get("model") for config in configs)) if model)
        providers = [*models, *(name for config in configs for name in table(config, "provider"))]
        makers = {re.split(r"[-/]", provider)[0] for provider in providers}
        prefixes = {prefix for maker in makers for prefix in (maker.upper(), _OTHER_PREFIXES.get(maker)) if prefix}
        of_providers = matching(super()._account_from_environment(), (f"{prefix}_*" for prefix in prefixes))
        named = re.findall(r"\{env:(\w+)\}", json.dumps([table(config, "provider") for config in configs]))
        return of_providers | matching(os.environ, named)

    def _provider(self) -> tuple[str, dict[str, object]]:
        options = {"apiKey": f"{{env:{_KEY}}}"}
        if not self.model.base_url:
            return self.model.id.partition("/")[0], {"options": options}
        package, version = _PACKAGES[self.model.api]
        options["baseURL"] = self._address(version)
        return "custom", {"npm": package, "options": options, "models": {self.model.id: {}}}
