"""Turns addresses into source lines. Starting the symbolizer is slow, so each answer is cached."""

import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ousast.errors import CannotRun
from ousast.runners.crash import DRIVERS, TREE, Frame
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate
from ousast.source.tree import walk
from ousast.storage import Database

SCHEMA = "CREATE TABLE places (binary TEXT, address INT, frames TEXT, PRIMARY KEY (binary, address))"

_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[abi:\w+\]")


def symbolize(binary: Path, wanted: Iterable[int], memory: Database, sandbox: Sandbox) -> dict[int, list[Frame]]:
    """Return the frames at each address, innermost first. There are several where a function was inlined."""
    key = "/".join(binary.parts[-3:])
    addresses = sorted(set(wanted))
    query = "SELECT address, frames FROM places WHERE binary = ? AND address IN (SELECT value FROM json_each(?))"
    known = {address: json.loads(frames) for address, frames in memory.rows(query, key, json.dumps(addresses))}
    if missing := [address for address in addresses if address not in known]:
        found = _ask_symbolizer(binary, missing, sandbox)
        rows = ((key, address, json.dumps(frames)) for address, frames in found.items())
        memory.many("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", rows)
        known |= found
    return {address: [Frame(*frame) for frame in known[address]] for address in addresses}


def _ask_symbolizer(binary: Path, addresses: list[int], sandbox: Sandbox) -> dict[int, list[Frame]]:
    symbolizer = locate("llvm-symbolizer")
    job = Job(
        ["sh", "-c", 'exec "$0" --obj=harness --output-style=JSON <addresses >answers', symbolizer],
        {"harness": binary},
        {"addresses": "".join(f"{address:#x}\n" for address in addresses).encode()},
        programs=[symbolizer],
        limits=Limits(seconds=600, memory_mb=8192),
    )
    with sandbox.run(job) as result:
        answers = os.fsdecode(result.read("answers", 1 << 30) or b"").split("\n")[:-1]
        if not result.ok or len(answers) != len(addresses):
            raise CannotRun(f"llvm-symbolizer failed:\n{result.complaint}")
    places = (json.loads(answer).get("Symbol", []) for answer in answers)
    in_tree = cache(partial(_in_tree, binary.parents[2] / TREE))
    frames = ([_frame(symbol, in_tree) for symbol in place] for place in places)
    return dict(zip(addresses, frames, strict=True))


def _frame(symbol: dict[str, Any], in_tree: Callable[[str], str]) -> Frame:
    path = os.path.normpath(symbol["FileName"])
    if path.lstrip("/").startswith((TREE, DRIVERS)) and "\N{REPLACEMENT CHARACTER}" not in path:
        path = path.lstrip("/")
    elif symbol["Line"] and not path.lstrip("/").startswith(("usr/", "runtime/")):
        path = in_tree(path)
    return Frame(plain_name(symbol["FunctionName"]), path, symbol["Line"], symbol["Column"])


def _in_tree(root: Path, named: str) -> str:
    """Return the path in the tree for a file name that the symbolizer printed, or that name if no file matches.

    The two can differ. A generated parser's `#line` names the grammar relative to wherever the generator ran, and a
    name that is not UTF-8 comes back with its invalid bytes replaced.
    """
    shown = {path: os.fsencode(path).decode(errors="replace") for path, _ in walk(root)}
    namesakes = [path for path in shown if os.path.basename(shown[path]) == os.path.basename(named)]
    fitting = [path for path in namesakes if named.endswith(f"/{shown[path]}")]
    return TREE + (max(fitting, key=len) if fitting else namesakes[0]) if namesakes else named


def plain_name(demangled: str) -> str:
    """Shorten a name such as `int ns::Box<char>::get(int) const` to `ns::Box::get`."""
    name, operator, _ = re.split(r"(\boperator(?:\(\)|[^\w\s(][^\w(]*))|$", demangled, maxsplit=1)
    name = name.replace("(anonymous namespace)::", "")
    while _BRACKETED.search(name):
        name = _BRACKETED.sub("", name)
    words = [word for word in name.split() if word not in ("const", "volatile", "&", "&&")] or [""]
    return (words[-1] + (operator or "")).replace("ousast_main", "main")
