"""`ousast tokens count`, `meter` and `report`, which count tokens without calling a model."""

import codecs
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from ousast import intake
from ousast.cli.options import ConfigOption, JsonOption, WorkspaceOption
from ousast.cli.output import show
from ousast.errors import UsageError
from ousast.meter.base import Count
from ousast.meter.calibration import Calibration
from ousast.meter.document import dump
from ousast.meter.meter import Meter, ModelKey
from ousast.models.config import load_config
from ousast.models.meter_files import base_counter, load_meter, merge_meter, meter_in
from ousast.report.transcript import count_transcript, newest_transcript
from ousast.workspace import Workspace, find_workspace

_PICTURE_OR_PDF = re.compile(
    rb"%PDF-\d|\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|\0...ftyp(?:avif|hei|mif1)",
    re.DOTALL,
)
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_ENCODINGS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_CLASSES = ("prose", "code", "json", "cjk")
_MOST_PROBLEMS = 10


def count(
    file: Annotated[str, f"A text file of at most {intake.COUNTED_TEXT.megabytes} MB, or - for standard input."],
    *,
    model: Annotated[str | None, "Also estimate this model's count, with no key and no call."] = None,
    config: ConfigOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Count the tokens in a file."""
    chosen = None if model is None else load_config(config).resolve(model)
    counted, notes = _measure(_read(file))
    split = {name: getattr(counted, name) for name in _CLASSES}
    record: dict[str, object] = {"base": counted.text, "split": split, "incomplete": counted.incomplete}
    lines = [f"Base count (o200k_base): {counted.text:,}", "  " + ", ".join(f"{k} {n:,}" for k, n in split.items())]
    if chosen:
        key, learned = ModelKey(chosen.provider, chosen.id), load_meter(find_workspace(workspace))
        midpoint, upper, _ = learned.estimate(key, counted)
        replies = learned.replies(key)
        record |= {
            "provider": key.provider,
            "model": key.model,
            "midpoint": midpoint,
            "upper": upper,
            "replies": replies,
        }
        lines.append(f"As a prompt to {key}: about {midpoint:,}, upper bound {upper:,}")
        lines.append(
            f"  replies learned from: {replies:,}" + ("" if replies else " (an audit with this model narrows it)")
        )
    show(lambda: record | {"notes": notes}, lambda: [*lines, *notes], json=json)
    return 0


def meter(
    *,
    export: Annotated[Path | None, "Write the meter to this file. It holds numbers and model ids only."] = None,
    import_: Annotated[Path | None, "Import each model of an exported meter, unless more is known here."] = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Show what ousast has learned about how each model counts tokens."""
    place = find_workspace(workspace)
    notes = _import(import_, place) if import_ else []
    models = load_meter(place).models()
    if export:
        try:
            export.write_text(dump(models))
        except OSError as error:
            raise UsageError(f"{export} cannot be written: {error.strerror}.") from error
        notes.append(f"Models exported to {export}: {len(models)}.")
    show(
        lambda: {"models": [key._asdict() | _figures(known) for key, known in models.items()], "notes": notes},
        lambda: [*_table(models), *notes],
        json=json,
    )
    return 0


def report(
    transcript: Annotated[Path | None, "A session's .jsonl file. Default: the newest under ~/.claude/projects."] = None,
    *,
    json: JsonOption = False,
) -> int:
    """Show what fills a Claude Code transcript, and its most used tools.

    Only counts are printed, never the transcript's text.
    """
    counts = count_transcript(transcript or newest_transcript())
    show(counts.as_json, counts.lines, json=json)
    return 0


def _read(file: str) -> bytes:
    if file == "-" and not sys.stdin:
        raise UsageError("Standard input is closed. Pipe text in, or name a file.")
    limit = intake.COUNTED_TEXT
    with nullcontext(sys.stdin.buffer) if file == "-" else intake.opened(Path(file)) as stream:
        content = stream.read(limit.size + 1)
    if len(content) > limit.size and not _PICTURE_OR_PDF.match(content):
        raise limit.refusal(file)
    return content


def _measure(content: bytes) -> tuple[Count, list[str]]:
    """Return the count, and notes on what was not counted. Line ends are kept, since a model would be sent them."""
    not_text = Count(messages=1, incomplete=True)
    if _PICTURE_OR_PDF.match(content):
        return not_text, ["Incomplete: an image or a PDF is not counted as text, and its cost depends on the model."]
    encoding = next((name for marks, name in _ENCODINGS.items() if content.startswith(marks)), "utf-8-sig")
    try:
        text, notes = content.decode(encoding), []
    except UnicodeDecodeError:
        text, notes = content.decode(encoding, "replace"), ["Bytes that are not valid text were counted as U+FFFD."]
    if "\0" in text:
        return not_text, ["Incomplete: the file holds NUL bytes, so it is not counted as text."]
    return base_counter().message(text), notes


def _import(file: Path, workspace: Workspace) -> list[str]:
    try:
        offered, dropped = meter_in(intake.read_bytes(file, intake.METER), file)
    except intake.Malformed as error:
        raise UsageError(f"{file} {error}. {intake.METER.advice}") from error
    if dropped and not offered:
        raise UsageError(f"Nothing in {file} can be used: {'; '.join(dropped[:_MOST_PROBLEMS])}.")
    taken = merge_meter(workspace, Meter(offered))
    return [
        f"Models imported: {len(taken)}.",
        *(f"Not imported: {key} has more replies here." for key in offered if key not in taken),
        *(f"Not imported: {problem}." for problem in dropped),
    ]


def _figures(known: Calibration) -> dict[str, float]:
    ratio, overhead, _ = known.learners[0].fit.weights
    return {
        "replies": known.replies,
        "ratio": round(ratio, 3),
        "overhead": round(overhead),
        "wander": round(known.leader.wander, 4),
    }


def _table(models: dict[ModelKey, Calibration]) -> list[str]:
    if not models:
        return ["The meter has learned no model yet. It learns from the replies in an audit."]
    row = "{replies:>8,}  {ratio:>6.3f}  {overhead:>8,}  {wander:>6.1%}  {key}"
    rows = (row.format(key=key, **_figures(known)) for key, known in models.items())
    return [" replies   ratio  overhead  wander  model", *rows]
