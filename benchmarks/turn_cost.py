"""The processor time that ousast adds to one turn at 100,000 tokens of context, for each API."""

import json
import multiprocessing
import sysconfig
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median, quantiles

from benchmarks.rig import open_rig
from benchmarks.script import exit_with
from benchmarks.scripted_provider import Call, ScriptedProvider
from benchmarks.scripted_provider.apis import APIS
from ousast.models.billing import Ceiling
from ousast.models.meter_files import base_counter

CONTEXT_TOKENS = 100_000
RESULT_CHARACTERS = 3_500
TIMED_TURNS = 30


def serve(api: str, folder: Path, parent: Connection) -> None:
    """In a process of its own, so that none of its time is counted."""
    with ScriptedProvider(lambda _: Call("read", ref="parse_header"), api) as provider:
        config = provider.config(folder)
        config.write_text(config.read_text().replace("context = 128000", "context = 400000"))
        parent.send(config)
        parent.recv()


def measure(api: str) -> dict[str, float]:
    """Every tool result is source that has not been counted before."""
    library = Path(sysconfig.get_path("stdlib"))
    source = "".join(path.read_text() for path in sorted(library.glob("[a-h]*.py")))
    results = (f"{api} {source[at : at + RESULT_CHARACTERS]}" for at in range(0, len(source), RESULT_CHARACTERS))
    ours, theirs = multiprocessing.Pipe()
    seconds: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(api, Path(folder), theirs))
        server.start()
        with open_rig(Path(folder), ours.recv(), Ceiling(100)) as rig, rig.launch() as launch:
            conversation, tokens = rig.conversation(), 0
            (call,) = launch.ask(conversation).tool_calls
            while len(seconds) < TIMED_TURNS:
                result, started = next(results), time.process_time()
                launch.responder.fresh_context_pays(conversation)
                conversation.add_tool_result(call, result)
                (call,) = launch.ask(conversation).tool_calls
                if tokens >= CONTEXT_TOKENS:
                    seconds.append(time.process_time() - started)
                tokens += base_counter().text(result)
        ours.send(None)
        server.join()
    return {"median_ms": round(1000 * median(seconds), 2), "p90_ms": round(1000 * quantiles(seconds, n=10)[-1], 2)}


def main() -> None:
    print(json.dumps({api: measure(api) for api in APIS}, indent=2))


if __name__ == "__main__":
    exit_with(main)
