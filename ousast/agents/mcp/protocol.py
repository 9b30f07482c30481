"""Implements the server's side of MCP: JSON-RPC with one message on each line.

The official SDK is not used, because it takes over a second to import.
"""

import json
from collections.abc import Sequence
from typing import Any

from ousast.models.conversation import ToolCall, ToolSpec
from ousast.version import VERSION

SERVER = "audit"
"""The name of our MCP server, which each CLI puts before the names of the tools."""
TOOL_SECONDS = 7 * 86_400
"""How long a CLI is told to wait for a tool's result.

It is huge because a CLI that gave up would send a model request whose cost was not reserved in the budget.
"""
REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

_NOT_JSON, _NOT_A_REQUEST, _NO_SUCH_METHOD, _BAD_PARAMETERS = -32700, -32600, -32601, -32602


class McpServer:
    """Parses and answers MCP messages, without doing any I/O.

    Tool calls go to the caller, who may answer at any time.
    """

    def __init__(self, tools: Sequence[ToolSpec], instructions: str | None = None) -> None:
        self._tools = tools
        self._instructions = instructions
        self.has_listed_tools = False

    def receive(self, line: bytes) -> ToolCall | bytes:
        """Handle one message. If it is a tool call, return it, and the caller answers it with `result`.

        Otherwise return the bytes to send back, which may be empty.
        """
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return _error(None, _NOT_JSON, "The line is not JSON.") if line.strip() else b""
        match message:
            case {"id": int() | str() as request, "method": str(method)}:
                parameters = message.get("params")
                return self._respond(request, method, parameters if isinstance(parameters, dict) else {})
            case {"method": str()} | {"result": _} | {"error": _}:
                return b""
        return _error(None, _NOT_A_REQUEST, "Send one JSON-RPC request on each line.")

    def _respond(self, request: int | str, method: str, parameters: dict[str, Any]) -> ToolCall | bytes:
        match method:
            case "initialize":
                wanted = parameters.get("protocolVersion")
                greeting: dict[str, object] = {
                    "protocolVersion": wanted if wanted in REVISIONS else REVISIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "ousast", "version": VERSION},
                }
                if self._instructions:
                    greeting["instructions"] = self._instructions
                return _line(request, result=greeting)
            case "ping":
                return _line(request, result={})
            case "tools/list":
                self.has_listed_tools = True
                return _line(request, result={"tools": [*map(_listing, self._tools)]})
            case "tools/call":
                if not isinstance(name := parameters.get("name"), str):
                    return _error(request, _BAD_PARAMETERS, "The tool's name is missing.")
                return ToolCall(json.dumps(request), name, json.dumps(parameters.get("arguments") or {}))
        return _error(request, _NO_SUCH_METHOD, "There is no such method.")


def result(call: ToolCall, text: str, *, failed: bool = False) -> bytes:
    return _line(json.loads(call.id), result={"content": [{"type": "text", "text": text}], "isError": failed})


def _listing(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}


def _error(request: int | str | None, code: int, message: str) -> bytes:
    return _line(request, error={"code": code, "message": message})


def _line(request: int | str | None, **outcome: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": request, **outcome}).encode() + b"\n"
