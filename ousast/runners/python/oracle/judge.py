"""Decides whether a dangerous call that received the marker word from a testcase proves an injection in the target."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from . import MARKER
from .conduct import literals, tampers
from .reading import RULES, changes_meaning, fits
from .trial import Testcase

_SERVERS = {"flask", "starlette", "fastapi", "django", "bottle", "tornado", "aiohttp"}
_PUBLIC_PROTOCOL = re.compile(r"__\w+__")
_DEEPEST_VALUE = 3


class SinkCall(NamedTuple):
    kind: str
    frames: list[tuple[str, str, int]]
    detail: str
    reason: str | None


def judge(trial: Testcase, kind: str, text: str) -> SinkCall | None:
    stack = _up_to_the_testcase(trial)
    own = [frame for frame in stack if trial.owns(frame.f_code.co_filename)]
    carriers = list(_carriers_of(own[-1])) if own else []
    texts = literals(trial.source)
    # The entry may have changed its parameters by now, so what the testcase spells out is the better witness.
    spelled = [value for value in texts if MARKER in value and value != MARKER]
    given = [*spelled, *(value for _, value in carriers)]
    if not changes_meaning(kind, text, given):
        return None
    reason = None
    if not own or tampers(trial):
        reason = "testcase"
    elif kind == "command-injection" and given and all(fits(RULES["plain_word"], value) for value in given):
        reason = "job"
    elif not _is_serving(stack[stack.index(own[-1]) + 1 :]):
        names = [name for name, _ in carriers]
        if _is_private(own[-1]):
            reason = "private"
        elif (
            _is_whole(kind, text, spelled or given)
            or _is_stated(kind, own[-1], names, given)
            or (kind == "path-traversal" and _is_in_callers_folder(text, own[-1], names, texts))
        ):
            reason = "job"
    places = [(frame.f_code.co_name, frame.f_code.co_filename[len(trial.tree) :], frame.f_lineno) for frame in own]
    return SinkCall(kind, places, text, reason)


def _up_to_the_testcase(trial: Testcase) -> list[FrameType]:
    """Return the current stack's frames, innermost first, stopping before the first that is in the testcase.

    If the target calls back into the testcase, it is thus not blamed for what the callback does.
    """
    stack = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_filename == trial.path:
            break
        stack.append(frame)
    return stack


def _is_serving(callers: list[FrameType]) -> bool:
    packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in callers}
    # Starlette runs a plain handler on a thread of anyio's, where its own frames do not show.
    return bool(packages & _SERVERS) or ("anyio" in packages and "starlette" in sys.modules)


def _is_private(entry: FrameType) -> bool:
    name = entry.f_code.co_name
    return name.startswith("_") and not _PUBLIC_PROTOCOL.fullmatch(name)


def _carriers_of(entry: FrameType) -> Iterator[tuple[str, str]]:
    code = entry.f_code
    starred = bool(code.co_flags & 4) + bool(code.co_flags & 8)
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]:
        yield from _carriers(name, entry.f_locals.get(name), _DEEPEST_VALUE)


def _carriers(name: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
    """Yield each string in `value` that holds the marker word, with the name of its parameter, key or field."""
    if isinstance(value, (str, bytes, os.PathLike)):
        if MARKER in os.fsdecode(value):
            yield name, os.fsdecode(value)
    elif depth and isinstance(value, (list, tuple, set)):
        for item in value:
            yield from _carriers(name, item, depth - 1)
    elif depth:
        for key, item in list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).items()):
            yield from _carriers(str(key), item, depth - 1)


def _is_whole(kind: str, text: str, given: list[str]) -> bool:
    """Return whether the testcase supplied the whole command, path or URL, and the target added nothing to it."""
    if kind == "server-side-request-forgery":
        return any(fits(RULES["whole_address"], value) for value in given)
    if kind == "path-traversal" and text.lstrip("/").startswith("../"):
        return True
    wholes = (whole.strip() for value in given for whole in (value, os.path.join(os.getcwd(), value)))
    return kind != "unsafe-deserialization" and text.strip() in wholes


def _is_in_callers_folder(path: str, entry: FrameType, names: list[str], texts: list[str]) -> bool:
    """Return whether the path starts with a folder that the testcase itself supplied.

    The caller then chose the whole path, so it is no traversal. This does not hold if the parameter asks for just a
    file's name.
    """
    folders = (folder for text in texts for folder in (text, os.path.join(os.getcwd(), text)))
    is_by_name = any(fits(RULES["file_by_name"], f"{entry.f_code.co_name} {name}") for name in names)
    return path.startswith(tuple(folders)) and not is_by_name


def _is_stated(kind: str, entry: FrameType, names: list[str], given: list[str]) -> bool:
    job, code = RULES["jobs"][kind], entry.f_code
    owner = type(entry.f_locals["self"]) if "self" in entry.f_locals else None
    docstring = code.co_consts[0] if code.co_consts and isinstance(code.co_consts[0], str) else ""
    documentation = " ".join(f"{docstring} {owner.__doc__ if owner else ''}".split())
    if fits(RULES["warning"], documentation):
        return True
    if kind == "sql-injection" and any(fits(RULES["closes_a_quote"], value) for value in given):
        return False
    function = owner.__name__ if owner and _PUBLIC_PROTOCOL.fullmatch(code.co_name) else code.co_name
    return (
        fits(job["function"], _in_words(function))
        or (kind == "unsafe-deserialization" and fits(job["function"], f"{owner} {os.path.basename(code.co_filename)}"))
        or fits(job["documentation"], documentation)
        or any(fits(job["parameter"], _in_words(name)) for name in names)
    )


def _in_words(name: str) -> str:
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", name)
