"""`ousast tokens guard`. It runs before every read by a coding agent, so it imports next to nothing."""

import json
import os

MOST_LINES = 350

_BLOCK = 8192
_NOT_READ_BY_LINE = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".ipynb")
_ADVICE = (
    f"This file has more than {MOST_LINES} lines. Search it and read the part that you need, with offset and limit,"
    " or have a cheap model read it: ousast tokens bulk-read QUESTION FILE --model MODEL"
)


def guard() -> int:
    """Stop Claude Code from reading a file of more than 350 lines whole.

    This is a PreToolUse hook. It reads the event on stdin, and always exits with 0.
    """
    try:
        with open(0, "rb", closefd=False) as events:
            path = _file_read_whole(json.load(events))
        if path and _is_long(path):
            denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": _ADVICE}
            os.write(1, json.dumps({"hookSpecificOutput": denial}).encode() + b"\n")
    except (OSError, ValueError, RecursionError):
        pass  # With no answer, the user's own permissions decide. An "allow" would skip them.
    return 0


def _file_read_whole(event: object) -> str | None:
    """Return the file that this event would read from end to end, if any."""
    match event:
        case {"tool_name": "Read", "tool_input": {"file_path": str(path), **span}, **context}:
            if span.get("offset") is None and span.get("limit") is None:
                return os.path.join(str(context.get("cwd", "")), path)
    return None


def _is_long(path: str) -> bool:
    # A pipe or a device is never opened. Nor is a file under /proc, which reports a size of 0 and may block.
    if path.lower().endswith(_NOT_READ_BY_LINE) or not os.path.isfile(path) or os.path.getsize(path) <= MOST_LINES:
        return False
    line_ends = 0
    with open(path, "rb", buffering=0) as file:
        while (block := file.read(_BLOCK)) and b"\0" not in block:
            line_ends += block.count(b"\n")
            if line_ends + (not block.endswith(b"\n")) > MOST_LINES:
                return True
    return False
