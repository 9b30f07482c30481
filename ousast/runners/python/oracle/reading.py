"""Decides whether the injected marker word changed the meaning of a shell command, SQL statement, path or host name."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from . import MARKER

with open(os.path.join(os.path.dirname(__file__), "rules.json")) as _file:
    RULES: dict[str, Any] = json.load(_file)

_USUAL_CLIMB = 3


def fits(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def shell_script(argv: list[str]) -> str:
    """Return the script that this command line gives to a shell, if its program is a shell."""
    scripts = [argv[place + 1] for place, word in enumerate(argv[:-1]) if re.fullmatch("-[a-z]*c", word)]
    return scripts[0] if scripts and fits(RULES["shell"], argv[0]) else ""


def changes_meaning(kind: str, text: str, given: list[str]) -> bool:
    if kind == "command-injection":
        return _reads_as_syntax("arguments", text)
    if kind == "sql-injection":
        # A backslash escapes a quote in some dialects only, so the marker must stand free either way.
        return _reads_as_syntax("statement", text) and _reads_as_syntax("statement", re.sub(r"\\[\s\S]", "", text))
    if kind == "path-traversal":
        # A shorter climb than the caller's is the target's own.
        return _climb(text) >= min([_USUAL_CLIMB, *filter(None, map(_climb, given))])
    return kind != "server-side-request-forgery" or text.lower() == f"{MARKER}.invalid"


def _climb(path: str) -> int:
    match = re.search(RULES["climb"], path, re.IGNORECASE)
    return match[1].count("..") if match else 0


def _reads_as_syntax(start: str, text: str) -> bool:
    """Return whether a shell or a database would read the marker word in `text` as code rather than as data.

    The text is scanned by a state machine from rules.json, from the state `start`. In each state, the first pattern
    that matches is applied. If none matches, one character is skipped.
    """
    states, position = [start], 0
    while position < len(text):
        for pattern, action in RULES["grammars"][states[-1]]:
            if match := re.compile(pattern, re.IGNORECASE).match(text, position):
                verb, _, state = action.partition(" ")
                if verb == "hit" or (verb == "reread" and _reads_as_syntax(state, match[1])):
                    return True
                if verb == "become" or (verb == "leave" and len(states) > 1):
                    states.pop()
                if verb in ("become", "enter"):
                    states.append(state)
                position = match.end()
                break
        else:
            position += 1
    return False
