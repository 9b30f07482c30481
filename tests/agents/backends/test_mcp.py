"""`ousast mcp`, and the protocol that it shares with the CLI backends."""

import asyncio
import json
import threading
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

from ousast.agents import probing, toolbox
from ousast.agents.mcp.external_agent import ExternalAgent
from ousast.agents.mcp.protocol import McpServer
from ousast.agents.tools import ToolContext
from ousast.cli.probe import probes_for
from ousast.workspace import find_target
from tests.audit.test_spending import SEALED
from tests.conftest import CHECKOUT


def test_the_official_client_claims_a_card_and_finds_the_bug(new_auditor):
    user = new_auditor()
    command = {"command": str(CHECKOUT / "bin/ousast"), "args": ["mcp", "--agent", "mine"]}

    async def work():
        async with Client(StdioServerParameters(**command, env=user.env, cwd=user.workspace)) as client:

            async def call(name, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == fails, result.content[0].text
                return result.content[0].text

            assert [tool.name for tool in (await client.list_tools()).tools] == ["claim", *toolbox.TOOLS]
            assert "read_customs" in await call("read", ref="read_customs")
            assert "mine holds no card" in await call("note", fails=True, text="Too early.")
            assert "takes only" in await call("read", fails=True, file="x")
            assert await call("claim") == await call("claim")
            assert await call("note", text="The checksum is a CRC.") == "Noted."
            assert "first to find" in await call("probe", script=SEALED)

    asyncio.run(work())
    assert "read_customs" in {finding["function"] for finding in user.json("ousast", "findings")["findings"]}


def test_reading_does_not_wait_for_a_build_and_a_card_keeps_its_probe_budget(new_auditor, monkeypatch):
    target, has_read, answers = find_target(None, new_auditor().workspace), threading.Event(), []
    monkeypatch.setattr(probing, "LAUNCHES_PER_SESSION", 1)

    @contextmanager
    def slow_build():
        assert has_read.wait(30)
        with probes_for(target, "bubblewrap") as probes:
            yield probes

    def write(line):
        answers.append(json.loads(line)["result"]["content"][0]["text"])
        has_read.set()

    calls = [("probe", {"text": "one"}), ("probe", {"text": "two"}), ("read", {"ref": "read_customs"})]
    requests = [
        {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": given}} for name, given in calls
    ]
    ExternalAgent(ToolContext(target, "mine"), slow_build).serve(
        [json.dumps(request).encode() for request in requests], write
    )
    assert "read_customs" in answers[0]
    assert [answer.split()[1].strip(".:,") for answer in answers[1:]] == ["clean", "budget"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"\xff{", -32700),
        (b"[1]", -32600),
        (b'{"id": 0, "method": "server/discover"}', -32601),
        (b'{"id": "a", "method": "tools/call", "params": []}', -32602),
        (b'{"method": "notifications/initialized"}', None),
        (b"\n", None),
    ],
)
def test_a_line_that_is_no_known_request(line, code):
    answer = McpServer([]).receive(line)
    assert (json.loads(answer)["error"]["code"] if answer else None) == code
