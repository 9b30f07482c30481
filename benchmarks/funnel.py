"""The review funnel on real web applications, against the scripted provider: overhead and reuse, never skill."""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.fetch_targets import fetch, libraries
from benchmarks.real_libraries import add_common_arguments, record
from benchmarks.script import CHECKOUT, exit_with
from benchmarks.scripted_provider import MODEL, ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer
from ousast.models.meter_files import base_counter
from ousast.source.index import Index
from ousast.workspace import find_target

TURNS = (5, 6, 5, 6, 5)
"""5.4 on average."""


class Night:
    """One audit, and what the provider saw of it."""

    def __init__(self, source: Path, workspace: Path) -> None:
        lengths = itertools.cycle(TURNS)
        reviewer = ScriptedReviewer(lambda _: "safe", cache(lambda _: next(lengths)))
        with ScriptedProvider(reviewer, count=base_counter().text) as provider:
            command: list[str | Path] = [CHECKOUT / "bin/audit", "--target", source, "--workspace", workspace]
            command += ["--model", MODEL, "--config", provider.config(workspace), "--max-usd", "100", "--json"]
            started = time.monotonic()
            self.result = json.loads(subprocess.check_output(command))
            self.seconds = round(time.monotonic() - started, 1)
        self.bill, self.hunts = provider.bill, reviewer.hunts
        self.paid_for = {(shown.file, shown.function) for hunt in reviewer.hunts for shown in hunt}


def measure(source: Path, workspace: Path) -> dict[str, object]:
    first, second = Night(source, workspace), Night(source, workspace)
    leads: list[dict[str, Any]] = first.result["cleared"]
    index = Index(find_target(str(source), workspace))

    def with_callers(lead: dict[str, Any]) -> set[tuple[str, str]]:
        function = index.function_at(lead["file"], lead["line"])
        callers = [call.caller for call in index.callers(function)] if function else []
        return first.paid_for & {(lead["file"], lead["function"]), *((one.file, one.name) for one in callers)}

    edited = max(leads, key=lambda lead: len(with_callers(lead)))
    expected = with_callers(edited)
    _edit(source / edited["file"], edited["line"])
    third = Night(source, workspace)
    prompt = first.bill.input + first.bill.cached_input
    return {
        "candidates": len(leads) + len(first.result["leads"]),
        "left_unjudged": len(first.result["leads"]),
        "hunts": len(first.hunts),
        "turns_per_hunt": round(first.bill.calls / len(first.hunts), 2),
        "prompt_tokens": prompt,
        "cached_prompt_tokens": first.bill.cached_input,
        "prompt_tokens_per_candidate": prompt // len(leads),
        "seconds": [night.seconds for night in (first, second, third)],
        "calls_in_second_run": second.bill.calls,
        "edited_function_and_callers_with_leads": len(expected),
        "functions_paid_for_after_edit": len(third.paid_for),
        "of_those_unrelated": len(third.paid_for - expected),
    }


def _edit(file: Path, line: int) -> None:
    """Two lines of comment after the sink's, which changes the function and moves all that follows it."""
    lines, comment = file.read_bytes().split(b"\n"), b" # edited" if file.suffix == ".py" else b" // edited"
    lines[line - 1] = lines[line - 1].rstrip() + comment + b"\n" + comment
    file.write_bytes(b"\n".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "funnel.json")
    arguments = parser.parse_args()
    for name in arguments.names or libraries("applications.json"):
        with tempfile.TemporaryDirectory() as scratch:
            source = shutil.copytree(fetch(name, arguments.folder), Path(scratch, name), symlinks=True)
            record(arguments.record, name, measure(source, Path(scratch, "workspace")))


if __name__ == "__main__":
    exit_with(main)
