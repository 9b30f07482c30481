"""The three ways in: a command, a tool call in a session, and a tool call over MCP."""

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.everything.cases import CLAIM, Command, Tool
from benchmarks.everything.sites import Site, Timing
from benchmarks.scripted_provider import Call, Json, Say, Step
from ousast.errors import CannotRun

MOST_RUNS = 5
ENOUGH_SECONDS = 0.8


def through_bin(site: Site, command: Command) -> Timing:
    runs = [site.run(command)]
    while not command.once and len(runs) < MOST_RUNS and sum(run.wall for run in runs) < ENOUGH_SECONDS:
        runs.append(site.run(command))
    return Timing(*map(statistics.median, zip(*runs, strict=True)))


def in_a_session(site: Site, tools: Sequence[Tool]) -> dict[str, Timing]:
    """From the model's reply to its next request. `close` has no next request, so it is left to the other ways."""
    calls = _Calls(site, [tool for tool in tools if tool.name != "close"])

    def agent(messages: list[Json]) -> Step:
        if messages[-1]["role"] == "tool":
            calls.end(messages[-1]["content"])
        return calls.begin() or Say("Done.")

    idle, site.agent = site.agent, agent
    site.run(Command("plane run {session}"))
    site.agent = idle
    return calls.timings()


def over_mcp(site: Site, tools: Sequence[Tool]) -> dict[str, Timing]:
    calls = _Calls(site, [CLAIM, *(tool for tool in tools if tool != CLAIM)])
    with site.start("mcp") as server:

        def ask(method: str, **parameters: object) -> Json:
            assert server.stdout
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
            print(json.dumps(request), file=server.stdin, flush=True)
            return dict(json.loads(server.stdout.readline())["result"])

        ask("initialize")
        while call := calls.begin():
            calls.end(ask("tools/call", name=call.name, arguments=call.arguments)["content"][0]["text"])
        complaint = server.communicate()[1]
    if server.returncode:
        raise CannotRun(f"The MCP server ended with status {server.returncode}:\n{complaint}")
    return calls.timings()


class _Calls:
    """Tool calls into one running process, whose peak memory stands for each of them."""

    def __init__(self, site: Site, tools: Sequence[Tool]) -> None:
        self._site = site
        self._waiting = _in_rounds(tools)
        self._tool: Tool | None = None
        self._began = (0.0, 0.0)
        self._times = defaultdict[str, list[tuple[float, float]]](list)
        self._wrong: list[str] = []

    def begin(self) -> Call | None:
        self._tool = tool = next(self._waiting, None)
        if not tool:
            return None
        values = self._site.values()
        cpu = self._site.cpu_so_far()
        self._began = time.perf_counter(), cpu
        return Call(tool.name, **{name: text.format_map(values) for name, text in tool.arguments.items()})

    def end(self, answer: str) -> None:
        assert self._tool
        wall = time.perf_counter() - self._began[0]
        times = self._times[self._tool.line]
        # A session is not sent again what it has seen.
        if answer.startswith("Error") or not (times or self._tool.expected in answer):
            self._wrong.append(f"{self._tool.line} answered:\n{answer}")
        times.append((wall, self._site.cpu_so_far() - self._began[1]))

    def timings(self) -> dict[str, Timing]:
        """Processor time is a mean, as it comes in steps of 10 ms."""
        if self._wrong or self._tool:
            raise CannotRun("\n".join(self._wrong) or f"The session ended at {self._tool}.")
        peak = self._site.last_timing().peak_mb
        return {
            line: Timing(statistics.median(wall for wall, _ in times), statistics.fmean(cpu for _, cpu in times), peak)
            for line, times in self._times.items()
        }


def _in_rounds(tools: Sequence[Tool]) -> Iterator[Tool]:
    for _ in range(MOST_RUNS):
        yield from (tool for tool in tools if not tool.once)
    yield from (tool for tool in tools if tool.once)
