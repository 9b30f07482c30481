"""Which account and which service an agent CLI is given when no model entry names one."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from ousast.agents.backends import codex
from ousast.agents.backends.cli import Setup
from ousast.agents.backends.selection import KINDS
from ousast.errors import UsageError
from ousast.models.config import load_config

KEYS = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CODEX_API_KEY OPENAI_API_KEY GEMINI_API_KEY GOOGLE_API_KEY XAI_API_KEY"


@pytest.fixture
def start(user, monkeypatch):
    """Returns the arguments and the variables of a launch, in an environment that is full of stray keys."""
    monkeypatch.setattr(codex, "_catalog", lambda path: "{}")

    def make(backend, home=(), model=None, **variables):
        monkeypatch.setattr(os, "environ", user.env | dict.fromkeys(KEYS.split(), "stray") | variables)
        user.tree(dict(home), "home")
        cli = KINDS[backend](load_config(None).resolve_for_cli(backend, model), "/bin")
        command = cli.command(Setup(user.folder / "launch", "System.", "Prompt.", 100))
        return command.arguments, cli.inherited() | dict(command.variables)

    return make


@pytest.mark.parametrize("backend", KINDS)
def test_no_key_is_used_unasked(start, backend):
    assert "stray" not in start(backend)[1].values()


def test_claude_gets_the_service_of_the_environment_and_of_its_settings_but_no_hook(start):
    own = {"env": {"ANTHROPIC_FOUNDRY_RESOURCE": "work", "BASH_ENV": "x"}, "apiKeyHelper": "ask", "hooks": {"a": 1}}
    arguments, variables = start("claude", {".claude/settings.json": json.dumps(own)}, CLAUDE_CODE_USE_FOUNDRY="1")
    assert (variables["CLAUDE_CODE_USE_FOUNDRY"], variables["ANTHROPIC_FOUNDRY_RESOURCE"]) == ("1", "work")
    assert "BASH_ENV" not in variables
    assert json.loads(Path(arguments[arguments.index("--settings") + 1]).read_text()) == {"apiKeyHelper": "ask"}


def test_settings_that_cannot_be_read_stop_the_audit(start):
    with pytest.raises(UsageError, match=r"settings\.json may say where"):
        start("claude", {".claude/settings.json": '{"env": '})


def test_the_login_is_not_sent_to_an_address_that_came_with_a_key(start):
    with pytest.raises(UsageError, match='key_env = "ANTHROPIC_API_KEY"'):
        start("claude", ANTHROPIC_BASE_URL="https://gateway.invalid")


def test_codex_gets_the_provider_of_its_settings(user, start):
    own = 'profile = "p"\nprofiles.p.model_provider = "a.b"\nnotify = ["x"]\n[model_providers."a.b"]\nenv_key = "WORK"'
    _, variables = start("codex", {".codex/config.toml": own}, WORK="chosen", OPENAI_BASE_URL="https://other.invalid")
    settings = tomllib.loads((user.folder / "launch/codex/config.toml").read_text())
    assert (settings["model_provider"], settings["model_providers"]) == ("a.b", {"a.b": {"env_key": "WORK"}})
    assert (variables["WORK"], "notify" in settings) == ("chosen", False)


def test_gemini_gets_a_key_if_its_settings_choose_one(start):
    own = '{"$schema": "https://a.invalid", // Mine.\n"security": {"auth": {"selectedType": "gemini-api-key"}}}'
    assert start("gemini", {".gemini/settings.json": own})[1]["GEMINI_API_KEY"] == "stray"


def test_opencode_gets_only_the_keys_of_chosen_providers(start):
    own = {".config/opencode/opencode.jsonc": '{"provider": {"work": {"options": {"apiKey": "{env:MINE}"},}}}'}
    _, variables = start("opencode", own, "openai/some-model", MINE="stray")
    assert {name for name, value in variables.items() if value == "stray"} == {"OPENAI_API_KEY", "MINE"}
