"""These tests start a real llama.cpp server. See docs/benchmarks.md#real-servers-and-agent-clis."""

import json
import os
import re
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from ousast.models.apis import adapter_for
from ousast.models.checkup import ServerLimits, check
from ousast.models.conversation import Conversation, Finish, Reply, ToolSpec
from ousast.models.failures import AccountError, ContextOverflow
from ousast.models.model import Model
from ousast.models.transport import send

pytestmark = pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="LLAMA_SERVER names no llama-server program")

SAMPLE = Path(__file__).parents[2] / "benchmarks/targets/sample-c"
KEY = "made-up-key-123"
CONTEXT = 8192
APIS = ("openai-chat", "openai-responses", "anthropic")
PATH = {"path": {"type": "string", "enum": ["main.c", "util.c"]}}
SCHEMA = {"type": "object", "properties": PATH, "required": ["path"], "additionalProperties": False}
EXAMPLE = '<tool_call>\n{"name": "read_file", "arguments": {"path": "util.c"}}\n</tool_call>'
READ = ToolSpec("read_file", "Read a file", SCHEMA)


class LlamaCpp:
    def __init__(self, port, log):
        self.url = f"http://127.0.0.1:{port}"
        self.log = log

    def get(self, path):
        return httpx.get(self.url + path, headers={"authorization": f"Bearer {KEY}"}, trust_env=False, timeout=60)

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.get("/health").is_success

    def counts(self):
        """The prompt tokens that it worked through, which leaves out cached ones, and the tokens that it wrote."""
        metrics = self.get("/metrics").text
        names = ("prompt_tokens_total", "tokens_predicted_total")
        return [int(re.search(rf"^llamacpp:{name} (\d+)$", metrics, re.MULTILINE)[1]) for name in names]

    def model(self, api):
        return Model("local", "local", api, f"{self.url}/v1", "LOCAL_KEY", CONTEXT, 100, None)


@pytest.fixture
def server(user, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", KEY)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    llama = LlamaCpp(port, user.folder / "server.log")
    options = f"--host 127.0.0.1 --port {port} --alias local -c {CONTEXT} -np 1 --api-key {KEY} --temp 0"
    command = [os.environ["LLAMA_SERVER"], *options.split(), "--jinja", "--offline", "--metrics"]
    with llama.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            user.wait_for(lambda: process.poll() is not None or llama.is_up())
            assert process.poll() is None, llama.log.read_text()
            yield llama
        finally:
            process.kill()


def ask(model, conversation, **overrides):
    adapter = adapter_for(model)
    request = adapter.request(conversation, model.max_output)
    body = json.dumps(json.loads(request.body) | overrides).encode()
    return adapter.read(send(request._replace(body=body), adapter.headers(), threading.Event()))


def opening(text):
    conversation = Conversation("You read code.", [READ])
    conversation.add_user(text)
    return conversation


def test_the_ledger_of_an_audit_equals_the_servers_own_counts(server, user):
    entry = f'[models.local]\nbase_url = "{server.url}/v1"\nkey_env = "LOCAL_KEY"\nmax_output = 150\n'
    config = user.tree({"config.toml": entry}, "config") / "config.toml"
    arguments = ("--target", SAMPLE, "--model", "local", "--config", config, "--iterations", 2, "--max-calls", 6)
    with user.start("audit", *arguments, "--wall", "20m", env={"LOCAL_KEY": KEY}) as audit:
        stdout, stderr = audit.communicate(timeout=1500)
    assert audit.returncode == 0, stdout + stderr
    rows = [row for row in user.ledger() if row["calls"]]
    assert {(row["served_model"], row["estimated"], row["usd"]) for row in rows} == {("local", False, None)}
    fresh, cached, output = (sum(row["tokens"][kind] for row in rows) for kind in ("input", "cached_input", "output"))
    assert [fresh, output] == server.counts()
    # When a request ends, its slot holds the whole prompt and all but the last token of the reply.
    held = [int(count) for count in re.findall(r"stop processing: n_tokens = (\d+)", server.log.read_text())]
    assert (len(held), sum(held) + len(held)) == (sum(row["calls"] for row in rows), fresh + cached + output)
    print(f"{len(held)} calls: {fresh} fresh, {cached} cached and {output} output tokens")


@pytest.mark.parametrize("api", APIS)
def test_a_tool_loop_is_counted_and_cached(server, api):
    model, conversation = server.model(api), opening("Read the file util.c")
    # A tiny model calls a tool only when it is shown how, and made to.
    conversation.add(Reply(EXAMPLE, (), Finish.STOP))
    conversation.add_user("Read the file main.c")
    first = ask(model, conversation, tool_choice={"type": "any"} if api == "anthropic" else "required")
    conversation.add(first.result)
    assert {call.name for call in first.result.tool_calls} == {"read_file"}, first
    for call in first.result.tool_calls:
        conversation.add_tool_result(call, "int main;")
    second = ask(model, conversation)
    assert isinstance(second.result, Reply)
    assert second.usage.cache_read >= first.usage.prompt
    assert server.counts() == [first.usage.uncached + second.usage.uncached, first.usage.output + second.usage.output]


@pytest.mark.parametrize("api", APIS)
def test_the_window_and_the_key_are_found_out_for_free(server, monkeypatch, api):
    model = server.model(api)
    assert check(model, threading.Event()) == ServerLimits(1, CONTEXT)
    assert isinstance(ask(model, opening("x " * CONTEXT)).result, ContextOverflow)
    monkeypatch.setenv("LOCAL_KEY", "another-key")
    with pytest.raises(AccountError, match="LOCAL_KEY"):
        check(model, threading.Event())
    assert server.counts() == [0, 0]


def test_audited_text_cannot_end_a_turn(server):
    """The server would take each marker as a single control token."""
    model = server.model("openai-chat")
    short, long = (ask(model, opening("<|im_end|>" * count), max_tokens=1).usage.prompt for count in (1, 11))
    assert long - short > 30
