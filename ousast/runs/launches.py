"""Every launch of a workspace, read back from the ledger."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from ousast import formats
from ousast.models.ledger import Ledger, index_file, runs_folder
from ousast.models.usage import Bill, Tokens, prompt_tokens
from ousast.runs.registry import Registry
from ousast.workspace import Workspace


class Row(NamedTuple):
    run: str
    task: str
    agent: str
    model: str
    card: str | None
    findings: tuple[str, ...]
    testcases: int
    continued: bool
    bill: Bill


class Launches(NamedTuple):
    rows: list[Row]
    unreadable: int
    """Lines of the index that are no rows, such as one that a kill tore."""


def past_launches(workspace: Workspace) -> Launches:
    index, rows, unreadable = index_file(workspace), [], 0
    if index.exists():
        with index.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in filter(str.strip, lines):
                try:
                    fields = json.loads(line)
                    formats.refuse_newer(index, fields.get("format"), formats.LEDGER_ROW)
                    rows.append(_row(fields))
                except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                    unreadable += 1
    return Launches([*rows, *map(_row, _still_open(workspace))], unreadable)


def _still_open(workspace: Workspace) -> Iterator[Mapping[str, Any]]:
    """Launches of live and killed Runs have spent money too."""
    if not runs_folder(workspace).is_dir():
        return
    with closing(Registry(workspace)) as registry:
        for run in (run for run in registry.runs() if run.may_lack_rows):
            with closing(Ledger(workspace, run.id)) as ledger:
                yield from ledger.open_rows()


def _row(fields: Mapping[str, Any]) -> Row:
    counts = map(fields["tokens"].get, Tokens._fields)
    fresh, cached, written, output, reasoning = [None if count is None else int(count) for count in counts]
    tokens = Tokens(fresh or 0, cached, written, output or 0, reasoning)
    usd, saved = [None if money is None else float(money) for money in map(fields.get, ("usd", "cache_saved_usd"))]
    is_inexact = bool(fields.get("estimated")) or fresh is None or output is None
    return Row(
        run=str(fields["run"]),
        task=str(fields["task"]),
        agent=str(fields["agent"]),
        model=str(fields["model"]),
        card=str(fields["card"]) if fields.get("card") else None,
        findings=tuple(map(str, fields.get("findings") or ())),
        testcases=int(fields.get("testcases") or 0),
        continued=bool(fields.get("continued")),
        bill=Bill(int(fields["calls"]), prompt_tokens(tokens), tokens, usd, is_inexact, None if usd is None else saved),
    )
