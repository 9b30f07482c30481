"""Starts Codex, and reads its events. Codex saves prompts in its home folder, so it is given a temporary one."""

import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ousast.agents.backends.cli import RETRIES, Cli, CliCommand, Setup, home, matching, own_settings, table
from ousast.agents.backends.stream import Event, Stream, counted
from ousast.agents.mcp.protocol import SERVER, TOOL_SECONDS
from ousast.errors import CannotRun
from ousast.meter.usage import Usage
from ousast.models.apis.draft import MISSHAPEN
from ousast.models.conversation import Finish
from ousast.models.model import Model

_FEATURES = (
    *("shell_tool", "view_image", "goals", "apps", "plugins", "hooks", "image_generation", "sleep_tool"),
    *("model_catalog_lookup", "model_catalog_in_context", "shell_snapshot", "unbounded_connection_retries"),
)
_LEAN: dict[str, object] = {
    "approval_policy": "never",
    "sandbox_mode": "read-only",
    "project_doc_max_bytes": 0,
    "web_search": "disabled",
    "include_permissions_instructions": False,
    "include_environment_context": False,
    "include_apps_instructions": False,
    "include_collaboration_mode_instructions": False,
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": {"metrics_exporter": "none"},
    "history": {"persistence": "none"},
    "agents": {"enabled": False},
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "features": dict.fromkeys(_FEATURES, False),
}
_WITHOUT_TOOLS: dict[str, object] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}
"""These values overwrite each entry in Codex's list of models, to remove built-in tools that no setting turns off."""
_OWN_TOOLS = ("command_execution", "file_change", "collab_tool_call", "web_search")
_KEY = "CODEX_API_KEY"
_CHOICES = ("model", "model_reasoning_effort", "model_provider", "openai_base_url", "chatgpt_base_url")
_UNCOUNTED = "a reply whose usage is still to come"


class CodexStream(Stream):
    session_files = "codex/sessions/*/*/*/rollout-*.jsonl"

    def _on_event(self, event: Event) -> None:
        match event:
            case {"item": {"type": kind}} if kind in _OWN_TOOLS:
                self.own_tools.append(kind)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.words.append(text)
            case {"type": "item.completed", "item": {"type": "error", "message": str(warning)}}:
                if rerouted := re.match(r"model rerouted: \S+ -> (\S+)", warning):
                    self.served_model = rerouted[1]
                if self.served_model:
                    self.notices.append(warning)
            case {"type": "turn.failed", "error": {"message": message}}:
                self.complain(message)
                if incomplete := re.search(r"Incomplete response.*(max_output_tokens|content_filter)", message):
                    self.finish = Finish.REFUSED if incomplete[1] == "content_filter" else Finish.CUT_OFF
            case {"type": "turn.completed", "usage": usage}:
                self.concluded = True
                # The sum leaves out subagents.
                self.total = None if self.own_tools else _usage(usage)

    def _on_session_line(self, line: Event) -> None:
        match line:
            case {"type": "response_item", "payload": {"type": "function_call"}}:
                self.requests[_UNCOUNTED] = None
            case {"type": "response_item", "payload": {"type": "function_call_output"}} if self.in_flight:
                del self.requests[_UNCOUNTED]
                self.requests[len(self.requests)] = Usage()
            case {"type": "token_usage_record", "payload": record}:
                self.requests.pop(_UNCOUNTED, None)
                self.requests[record["response_id"]] = _usage(record["usage"])


def _usage(usage: Event) -> Usage:
    read, written = usage["cached_input_tokens"], usage.get("cache_write_input_tokens")
    fresh = usage["input_tokens"] - read - (written or 0)
    return counted(fresh, read, written, usage["output_tokens"], usage.get("reasoning_output_tokens"))


class Codex(Cli):
    program = "codex"
    stream = CodexStream
    account_variables = ("OPENAI_ORGANIZATION", "OPENAI_PROJECT")
    key_variables = (_KEY, "OPENAI_API_KEY")

    def __init__(self, model: Model, path: str) -> None:
        super().__init__(model, path)
        self._home = home("CODEX_HOME", ".codex")
        self._chosen = _chosen_service(self._home / "config.toml") if self.uses_own_login else {}
        self._has_own_service = bool(self._chosen.keys() & {"model_provider", "openai_base_url"})
        if self.uses_own_login and not self._has_own_service:
            self._refuse_login_at("OPENAI_BASE_URL", {})

    def command(self, setup: Setup) -> CliCommand:
        server = {"required": True, "default_tools_approval_mode": "approve", "tool_timeout_sec": TOOL_SECONDS}
        settings = _LEAN | {
            "model_instructions_file": setup.write("system.md", setup.system),
            "model_catalog_json": setup.write("models.json", _catalog(self.path)),
            "mcp_servers": {SERVER: setup.server | server},
        }
        variables = {"CODEX_HOME": str(setup.folder / "codex")}
        if self.uses_own_login:
            setup.link("codex/auth.json", self._home / "auth.json")
            settings |= self._chosen
            for own in self._chosen.get("model_providers", {}).values():
                named = [own.get("env_key"), *table(own, "env_http_headers").values()]
                variables |= matching(os.environ, map(str, filter(None, named)))
            url, key = None if self._has_own_service else os.environ.get("OPENAI_BASE_URL"), None
        else:
            url, key = self.model.base_url and self._address("/v1"), self.key
        if key:
            variables[_KEY] = key
        if url:
            provider = {"name": "custom", "base_url": url, "wire_api": "responses"} | ({"env_key": _KEY} if key else {})
            retries = {"request_max_retries": RETRIES, "stream_max_retries": 0}
            settings |= {"model_provider": "custom", "model_providers": {"custom": provider | retries}}
        setup.write("codex/config.toml", settings)
        arguments = ["exec", "--json", "--skip-git-repo-check", "--strict-config", *self._model_flag(), "-"]
        return CliCommand(arguments, variables)


def _chosen_service(config: Path) -> dict[str, Any]:
    """Return the model and the provider from the user's Codex settings. Other settings could turn its own tools on."""
    own = own_settings(config)
    own |= table(table(own, "profiles"), own.get("profile"))
    chosen = {name: own[name] for name in _CHOICES if isinstance(own.get(name), str)}
    if provider := table(table(own, "model_providers"), chosen.get("model_provider")):
        chosen["model_providers"] = {json.dumps(chosen["model_provider"]): provider}  # The name may need quotes.
    return chosen


@cache
def _catalog(path: str) -> str:
    with TemporaryDirectory() as empty:
        try:
            listing = subprocess.run(
                [Codex.program, "debug", "models", "--bundled"],
                cwd=empty,
                env={"PATH": path, "HOME": str(Path.home()), "CODEX_HOME": empty},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
            models: list[Any] = [entry | _WITHOUT_TOOLS for entry in json.loads(listing.stdout)["models"]]
        except (OSError, subprocess.TimeoutExpired, *MISSHAPEN) as error:
            raise CannotRun(
                "Codex does not list its models, so its tools cannot be switched off. Update it."
            ) from error
    return json.dumps({"models": models})
