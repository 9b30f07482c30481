"""These opt-in tests run the real CLIs on a scripted provider. See docs/benchmarks.md#real-servers-and-agent-clis."""

import json
import os
import socket
import tomllib
from pathlib import Path

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from ousast.agents import toolbox
from tests.audit.test_spending import functions, investigator

pytestmark = pytest.mark.skipif("OUSAST_CLIS" not in os.environ, reason="OUSAST_CLIS names no folder of agent CLIs")

APIS = {"claude": "anthropic", "codex": "openai-responses", "gemini": "gemini", "opencode": "openai-chat"}
KEY = "sk-made-up-0123456789"
RESOURCE_TOOLS = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
"""Codex keeps these. They can reach only our server, which has no resources."""


def names_in(tools):
    for tool in tools:
        inner = tool.get("tools") or tool.get("functionDeclarations")
        yield from names_in(inner) if inner else [tool.get("function", tool).get("name") or tool["type"]]


@pytest.mark.parametrize("backend", APIS)
def test_it_finds_the_checksum_bug_in_a_hostile_tree(user, hostile_tree, backend):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this in a loopback-only network namespace."
    tree, clis = hostile_tree(user), Path(os.environ["OUSAST_CLIS"]).resolve()
    assert (clis / backend).exists()
    user.env |= {"PATH": f".:{clis}:{user.env['PATH']}", "SCRIPTED_KEY": KEY}
    with ScriptedProvider(investigator, APIS[backend], key=KEY, any_model=True) as provider:
        where = ("--target", ".", "--workspace", user.workspace, "--agents", 1, "--iterations", 1, "--wall", "90s")
        result = user.json(*user.hire(provider), "--backend", backend, *where, cwd=tree.path)
    assert "read_customs" in functions(result)

    (row,), bill = user.ledger(), provider.bill
    assert (row["backend"], row["outcome"], row["estimated"], row["calls"]) == (backend, "crash", False, bill.calls)
    for kind in ("input", "cached_input", "cache_write", "output"):
        assert (row["tokens"][kind] or 0) == getattr(bill, kind)
    assert (row["usd"], len(provider.requests)) == (pytest.approx(bill.usd), 3)

    offered = set(names_in(provider.requests[0]["tools"])) - RESOURCE_TOOLS
    assert {name.rpartition("audit_")[2].lstrip("_") for name in offered} == set(toolbox.TOOLS)
    assert "Agents: use" in json.dumps(provider.requests[0])
    assert tree.words not in json.dumps(provider.requests)
    assert not tree.tripped.exists()
    for file in filter(Path.is_file, user.folder.rglob("*")):
        assert KEY.encode() not in file.read_bytes()
        assert not file.is_relative_to(user.env["HOME"]) or b"read_customs" not in file.read_bytes()


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_it_uses_the_service_of_the_users_own_settings_and_no_stray_key(user, hostile_tree, backend):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this in a loopback-only network namespace."
    strays = dict.fromkeys(["ANTHROPIC_API_KEY", "CODEX_API_KEY", "OPENAI_API_KEY"], "sk-stray-0123456789")
    user.env |= strays | {"PATH": f"{Path(os.environ['OUSAST_CLIS']).resolve()}:{user.env['PATH']}", "WORK_KEY": KEY}
    with ScriptedProvider(investigator, APIS[backend], key=KEY, any_model=True) as provider:
        url = tomllib.loads(provider.config(user.folder).read_text())["models"]["scripted"]["base_url"]
        claude = {"apiKeyHelper": f"echo {KEY}", "env": {"ANTHROPIC_BASE_URL": url.removesuffix("/v1")}}
        codex = f'model_provider = "work"\n[model_providers.work]\nname = "w"\nbase_url = "{url}"\nenv_key = "WORK_KEY"'
        user.tree({".claude/settings.json": json.dumps(claude), ".codex/config.toml": codex}, "home")
        where = ("--target", hostile_tree(user).path, "--agents", 1, "--iterations", 1, "--wall", "90s")
        assert "read_customs" in functions(user.json("audit", "--backend", backend, *where))
