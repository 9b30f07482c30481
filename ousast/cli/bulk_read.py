"""`ousast tokens bulk-read`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ousast.audit.bulk_reading import DEFAULT_USD, BulkReading, reading_routes
from ousast.audit.questions import Receipt, run_questions
from ousast.cli.options import ConfigOption, JsonOption
from ousast.cli.output import show, warn
from ousast.cli.questions import bill, check_question, exit_status
from ousast.errors import UsageError
from ousast.models.ceiling import Ceiling
from ousast.models.config import load_config
from ousast.models.jobs import ModelJob
from ousast.workspace import Target, workspace_apart


def bulk_read(
    question: Annotated[str, "What to find out."],
    *files: Annotated[Path, "Text files. Their content goes to the model."],
    model: Annotated[str | None, "A model from the config, or a well-known id. The cheap tier reads, if set."] = None,
    max_usd: Annotated[float | None, f"A ceiling in dollars. Default: {DEFAULT_USD}."] = None,
    max_tokens: Annotated[int | None, "A ceiling in tokens, cached ones too. An unpriced model needs one."] = None,
    config: ConfigOption = None,
    workspace: Annotated[
        Path | None, "Where the ledger is kept. Default: OUSAST_WORKSPACE, or ~/.local/state/ousast/bulk-read."
    ] = None,
    json: JsonOption = False,
) -> int:
    """Have a cheap model read files and answer one question, citing path:line."""
    check_question(question)
    if not model:
        raise UsageError("Name a model with --model.")
    routes = reading_routes(load_config(config), model, Ceiling(max_usd, max_tokens))
    reading = BulkReading(question, files)
    place = workspace_apart(workspace, "bulk-read")
    # No real target's name starts with a dot.
    receipt = run_questions(Target(place, ".read", place.root), routes, ModelJob.READ, reading.read, warn)
    record = {
        "answers": [{"chunk": chunk, "text": text} for chunk, text in reading.answers.items()],
        "chunks": len(reading.chunks),
        "chunks_read": reading.done,
        "stopped_before": reading.stopped_before,
    }
    show(lambda: record | receipt.as_json(), lambda: _lines(reading, receipt), json=json)
    warn(f"Chunks read: {reading.done} of {len(reading.chunks)}. {bill(receipt)}")
    return exit_status(receipt)


def _lines(reading: BulkReading, receipt: Receipt) -> Iterator[str]:
    yield from (f"== {chunk}\n{answer}" for chunk, answer in reading.answers.items())
    if reading.done and not reading.answers:
        yield "The model found nothing on this in what it read."
    if reading.stopped_before:
        yield f"[Stopped before {reading.stopped_before}. {receipt.complaint}]"
    elif not reading.chunks:
        yield "The files are empty."
