"""Counts what a Claude Code transcript is made of, for `ousast tokens report`. None of its text is kept or shown."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ousast import intake
from ousast.errors import UsageError
from ousast.report.table import aligned
from ousast.source.caps import clip

_KINDS = ("tool_input", "tool_results", "thinking", "assistant_text", "user_text")
_TOP_TOOLS = 5
_LONGEST_NAME = 80
_CHARACTERS_PER_TOKEN = 4


class _Piece(NamedTuple):
    """One block of a message: some text, some thinking, a tool call or its result."""

    kind: str
    text: str
    id: str | None = None
    tool: str | None = None


class TranscriptCounts:
    """The number of characters of each kind in a transcript, and the number of calls of each tool."""

    def __init__(self) -> None:
        self.characters = Counter(dict.fromkeys(_KINDS, 0))
        self.tools: Counter[str] = Counter()
        self.unreadable_lines = 0
        self._seen: set[int] = set()

    def add(self, line: str) -> None:
        try:
            record = intake.parse_json(line)
        except intake.Malformed:
            self.unreadable_lines += 1
            return
        match record:
            case {"type": "user" | "assistant" as role, "message": {"content": content, **message}}:
                # A reply is written as a line for each block, all under one id, and a resumed session repeats lines.
                message_id = message.get("id") or record.get("uuid")
                for piece in _pieces(role, content):
                    if self._is_new(piece, piece.id or message_id):
                        self.characters[piece.kind] += len(piece.text)
                        if piece.tool:
                            self.tools[piece.tool] += 1

    def as_json(self) -> dict[str, object]:
        total = self.characters.total()
        return {
            "characters": total,
            "estimated_tokens": round(total / _CHARACTERS_PER_TOKEN),
            "kinds": {kind: {"characters": n, "share": round(n / total, 4)} for kind, n in self.characters.items()},
            "tool_calls": self.tools.total(),
            "top_tools": [{"name": name, "calls": calls} for name, calls in self.tools.most_common(_TOP_TOOLS)],
            "unreadable_lines": self.unreadable_lines,
        }

    def lines(self) -> Iterator[str]:
        total = self.characters.total()
        rows = ([kind.replace("_", " "), f"{n:,}", f"{n / total:.1%}"] for kind, n in self.characters.items())
        yield from aligned([["kind", "characters", "share"], *rows], 1)
        yield f"In all: {total:,} characters, or roughly {round(total / _CHARACTERS_PER_TOKEN):,} tokens"
        yield f"Tool calls: {self.tools.total():,}"
        yield from aligned([[f"  {name}", f"{calls:,}"] for name, calls in self.tools.most_common(_TOP_TOOLS)], 1)
        if self.unreadable_lines:
            yield f"Lines left out, as they are not JSON: {self.unreadable_lines:,}"

    def _is_new(self, piece: _Piece, owner: object) -> bool:
        key = hash((str(owner), piece))
        is_new = owner is None or key not in self._seen
        self._seen.add(key)
        return is_new


def newest_transcript() -> Path:
    projects = Path.home() / ".claude/projects"
    sessions = [path for path in projects.rglob("*.jsonl") if path.is_file() and path.parent.name != "subagents"]
    if not sessions:
        raise UsageError(f"There is no transcript under {projects}. Name one.")
    return max(sessions, key=lambda path: path.stat().st_mtime)


def count_transcript(transcript: Path) -> TranscriptCounts:
    tally = TranscriptCounts()
    for line in filter(str.strip, intake.read_lines(transcript, intake.TRANSCRIPT_LINE)):
        tally.add(line)
    if not any(tally.characters.values()):
        raise UsageError(f"{transcript} holds no messages. A transcript is UTF-8, with one JSON record on each line.")
    return tally


def _pieces(role: str, content: object) -> Iterator[_Piece]:
    """Yield the blocks of a message. Images and other blocks that are not text are left out."""
    for block in content if isinstance(content, list) else [content]:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                yield _Piece(f"{role}_text", text)
            case {"type": "thinking", "thinking": str(text)}:
                yield _Piece("thinking", text)
            case {"type": "tool_use" | "server_tool_use", "name": str(name), **call}:
                arguments = json.dumps(call.get("input", {}), ensure_ascii=False)
                yield _Piece("tool_input", arguments, _text(call.get("id")), clip(name, _LONGEST_NAME))
            case {"type": "tool_result", **result}:
                text = "".join(piece.text for piece in _pieces(role, result.get("content")))
                yield _Piece("tool_results", text, _text(result.get("tool_use_id")))


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
