"""A request for a reply, whichever API it came by."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.scripted_provider.prompt import Prompt
from benchmarks.scripted_provider.transcript import Transcript
from benchmarks.scripted_provider.wire import Json

MCP_SERVER_PREFIX = r"(mcp__.+__|(mcp_)?[^_]+_)"


class Tool(NamedTuple):
    name: str
    namespace: str | None = None


@dataclass(frozen=True)
class Request:
    model: str
    body: Json
    transcript: Transcript
    prompt: Prompt
    tools: list[Tool]
    limit: int | None
    streamed: bool

    def offered_as(self, name: str) -> Tool:
        """Agent CLIs put the name of the MCP server before the name of its tool."""
        exact = (tool for tool in self.tools if tool.name == name)
        prefixed = (tool for tool in self.tools if re.fullmatch(MCP_SERVER_PREFIX + re.escape(name), tool.name))
        return next(exact, None) or next(prefixed, Tool(name))
