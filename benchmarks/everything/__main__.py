"""Times every command and agent tool: through bin/, in a session and over MCP, on two trees and with some history.

The model is a script, so this measures overhead and never skill.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.beside_peer import commit
from benchmarks.everything import cases, routes
from benchmarks.everything.preparing import EMPTY, ONE_AUDIT, TEN_NIGHTS, prepare, restore
from benchmarks.everything.sites import Site, Timing
from benchmarks.script import CHECKOUT, exit_with
from ousast.storage import write_atomically

TREES = {"small": (2_000, 12), "large": (1_000_000, 80)}
"""Each with its lines, and the wall of its audits in seconds."""
STATES = (EMPTY, ONE_AUDIT, TEN_NIGHTS)

Table = dict[str, dict[str, Timing]]
"""By row and column."""


def measure(site: Site, state: str, names: Collection[str]) -> Iterator[tuple[str, Timing]]:
    if state == EMPTY:
        for command in (one for one in cases.IN_AN_EMPTY_WORKSPACE if one.name in names):
            restore(site, EMPTY)
            yield command.line, site.run(command)
        return
    tools = [tool for tool in (cases.CLAIM, *cases.AGENT_TOOLS) if tool.name in names]
    if commands := [command for command in cases.THROUGH_BIN if command.name in names]:
        restore(site, state)
        site.note_finding()
        yield from ((command.line, routes.through_bin(site, command)) for command in commands)
    for way, route, offered in (
        ("session", routes.in_a_session, [tool for tool in tools if tool != cases.CLAIM]),
        ("MCP", routes.over_mcp, tools),
    ):
        if offered:
            restore(site, state)
            yield from ((f"{way}: {line}", timing) for line, timing in route(site, offered).items())


def markdown(table: Table) -> Iterator[str]:
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    yield f"| Wall in ms | {' | '.join(columns)} | Most CPU, ms | Most MB |"
    yield "|---" * (len(columns) + 3) + "|"
    for line, row in table.items():
        walls = (f"{row[column].wall * 1000:,.0f}" if column in row else "" for column in columns)
        _, cpu, peak = map(max, zip(*row.values(), strict=True))
        yield f"| `{line}` | {' | '.join(walls)} | {cpu * 1000:,.0f} | {peak:,.0f} |"


def as_json(table: Table) -> dict[str, object]:
    def figures(timing: Timing) -> dict[str, float]:
        wall, cpu, peak = timing
        return {"wall_ms": round(wall * 1000, 1), "cpu_ms": round(cpu * 1000, 1), "peak_mb": round(peak)}

    return {line: {column: figures(timing) for column, timing in row.items()} for line, row in table.items()}


def main() -> None:
    every_name = {one.name for one in cases.THROUGH_BIN} | {one.name for one in (*cases.AGENT_TOOLS, cases.CLAIM)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these commands and tools, such as peek, read or 'plane status'")
    parser.add_argument("--folder", type=Path, help="keep the prepared trees and workspaces here, for the next run")
    parser.add_argument("--tree", choices=TREES)
    parser.add_argument("--state", choices=STATES)
    parser.add_argument("--prepare", action="store_true", help="stop when the folder is prepared")
    parser.add_argument("--record", type=Path, default=CHECKOUT / "benchmarks/records/everything.json")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - every_name:
        parser.error(f"nothing is timed under the name {', '.join(sorted(unknown))}")
    cases.check_complete()
    first_use: Table = defaultdict(dict)
    table: Table = defaultdict(dict)
    with tempfile.TemporaryDirectory(prefix="everything-") as scratch:
        for name in [arguments.tree] if arguments.tree else TREES:
            lines, wall = TREES[name]
            site = Site(Path(arguments.folder or scratch, name).resolve(), wall)
            steps = prepare(site, lines)
            for state in () if arguments.prepare else [arguments.state] if arguments.state else STATES:
                rows, column = (first_use, name) if state == EMPTY else (table, f"{name}, {state}")
                with site.with_provider():
                    for line, timing in measure(site, state, arguments.names or every_name):
                        print(f"{name}, {state}: {line}: {timing.wall:.3f} s, {timing.cpu:.3f} CPU", file=sys.stderr)
                        rows[line][column] = timing
            for line, timing in steps.items():
                first_use[f"first audit: {line}"][name] = timing
    print("\n\n".join("\n".join(markdown(one)) for one in (first_use, table) if one))
    if not (arguments.names or arguments.tree or arguments.state or arguments.prepare):
        setting = {"commit": commit(CHECKOUT), "python": platform.python_version(), "cores": os.cpu_count()}
        record = setting | {"left_out": cases.LEFT_OUT, "first_use": as_json(first_use), "later": as_json(table)}
        write_atomically(arguments.record, json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    exit_with(main)
