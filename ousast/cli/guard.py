"""`ousast tokens guard`. Its time is that of its imports, so it has few."""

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
    """A PreToolUse hook for Claude Code: deny a whole-file Read above 350 lines. Always exits 0."""
    try:
        with open(0, "rb", closefd=False) as events:
            path = _read_whole(json.load(events))
        if path and _is_long(path):
            denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": _ADVICE}
            os.write(1, json.dumps({"hookSpecificOutput": denial}).encode() + b"\n")
    except (OSError, ValueError, RecursionError):
        pass  # Silence leaves the call to the user's own permissions, which an "allow" would skip.
    return 0


def _read_whole(event: object) -> str | None:
    """The file that this event would read from end to end, if any."""
    match event:
        case {"tool_name": "Read", "tool_input": {"file_path": str(path), **span}, **context}:
            if span.get("offset") is None and span.get("limit") is None:
                return os.path.join(str(context.get("cwd", "")), path)
    return None


def _is_long(path: str) -> bool:
    # A pipe or a device is never opened. Nor is a kernel's file, which claims to be empty and may block.
    if path.lower().endswith(_NOT_READ_BY_LINE) or not os.path.isfile(path) or os.path.getsize(path) <= MOST_LINES:
        return False
    ended = 0
    with open(path, "rb", buffering=0) as file:
        while (block := file.read(_BLOCK)) and b"\0" not in block:
            ended += block.count(b"\n")
            if ended + (not block.endswith(b"\n")) > MOST_LINES:
                return True
    return False
