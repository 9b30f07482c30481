"""Reads what each language prints when a program dies. The text is untrusted."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ousast.runners.native.symbols import Frame
from ousast.settings.target import Language

RACE = "DATA RACE"


class Traceback(NamedTuple):
    language: Language
    message: str
    """One line, which starts with the exception's name where there is one."""
    stack: list[Frame]
    """Innermost first, with paths as they were printed."""
    rival: Sequence[Frame] = ()
    """In a race, the other access."""
    spawners: Sequence[Frame] = ()
    """In a race, the statements that started the two goroutines."""


def read_failure(language: Language, output: str) -> Traceback | None:
    """A custom command may run any of the languages."""
    readers = [_READERS[language]] if language in _READERS else _READERS.values()
    text = "\n".join(line[:1000] for line in output.splitlines()) + "\n"
    return next(filter(None, (read(text) for read in readers)), None)


def sanitizer_stack(output: str) -> list[Frame]:
    """The first in a report that the sanitizer has symbolized itself."""
    first = output.partition("Sanitizer:")[2].partition("\n\n")[0]
    places = re.findall(r"(?m)^ +#\d+ 0x\w+ in ([^\s(]+).* (\S+?):(\d{1,9})(?::\d+)?$", first)
    return [Frame(function, path, int(line), 0) for function, path, line in places]


def mentioned_places(output: str) -> list[Frame]:
    """For a language that has no reader here: each FILE:LINE, in the order printed."""
    found = re.findall(r"(?<![\w./-])([\w./-]+\.\w+)(?::|\(| on line )(\d{1,9})(?::in [`']([^'\n]+)')?", output)
    return [Frame(function or "?", path, int(line), 0) for path, line, function in found]


def _python(text: str) -> Traceback | None:
    """Of chained exceptions the last is the one that escaped."""
    blocks = re.findall(r'(?m)^(  File ".*\n(?:  .*\n)*)(\S.*)', text)
    if not blocks:
        return None
    body, message = blocks[-1]
    places = re.findall(r'(?m)^  File "(.*)", line (\d{1,9})(?:, in (.*))?$', body)
    stack = [Frame(function or "<module>", path, int(line), 0) for path, line, function in reversed(places)]
    return Traceback(Language.PYTHON, message, stack)


def _node(text: str) -> Traceback | None:
    head, found, rest = text.partition("\n    at ")
    if not found:
        return None
    named = re.findall(r"(?m)^(?:Uncaught )?([\w$]*(?:Error|Exception)\b.*)", head)
    calls = re.split(r"\n(?!    at )", found[1:] + rest, maxsplit=1)[0]
    places = re.findall(r"(?m)^    at (?:async )?(?:(.*?) \()?(?:file://)?([^()\n]+):(\d{1,9}):(\d{1,9})\)?", calls)
    stack = [Frame(_node_name(name), path, int(line), int(column)) for name, path, line, column in places]
    return Traceback(Language.NODE, named[-1] if named else head.rpartition("\n")[2], stack)


def _node_name(printed: str) -> str:
    return re.sub(r"^(new |Object\.|(module\.)?exports\.)+| \[as .*", "", printed) or "<anonymous>"


def _go(text: str) -> Traceback | None:
    if f"WARNING: {RACE}" in text:
        report = text.partition(f"WARNING: {RACE}")[2].partition("==================")[0]
        parts = report.split("\n\n")
        accesses = (_go_frames(part) for part in parts if " by " in part.strip().partition("\n")[0])
        spawners = (frame for part in parts if "created at:" in part for frame in _go_frames(part)[:1])
        return Traceback(Language.GO, RACE, next(accesses, []), next(accesses, []), list(spawners))
    head = re.search(r"(?m)^\s*(?:testing\.go:\d+: )?(?:panic|fatal error): (.*)", text)
    goroutine = head and re.search(r"(?m)^\s*goroutine \d+ .*:\n((?:.*\S.*\n)*)", text[head.end() :])
    if not (head and goroutine):
        return None
    # A deferred function that panics again stands above the first panic, and is not its cause.
    calls = re.split(r"(?m)^\s*panic\(.*\n", goroutine[1].partition("created by ")[0])[-1]
    return Traceback(Language.GO, head[1].partition(" [recovered")[0], _go_frames(calls))


def _go_frames(text: str) -> list[Frame]:
    places = re.findall(r"(?m)^[ \t]*(\S+)\([^()\n]*\)\n[ \t]+(\S.*?\.(?:go|s)):(\d{1,9})", text)
    return [
        Frame(re.sub(r"[(*)]", "", name.replace("[...]", "").rpartition("/")[2].partition(".")[2]), path, int(line), 0)
        for name, path, line in places
    ]


def _rust(text: str) -> Traceback | None:
    if re.search(r"(?m)^thread .* has overflowed its stack", text):
        return Traceback(Language.RUST, "stack overflow", [])
    if exhausted := re.search(r"(?m)^memory allocation of \d+ bytes failed", text):
        return Traceback(Language.RUST, exhausted[0], [])
    # Before Rust 1.73 the message stood in quotes, ahead of the place.
    head = re.search(r"(?m)^thread .*? panicked at (?:'(.*)|.*:\n(.*))", text)
    if not head:
        return None
    trace = text[head.end() :].partition("\nnote: ")[0]
    places = re.findall(r"(?m)^ +\d+: (.*)\n +at (.*?):(\d{1,9})(?::\d+)?$", trace)
    stack = [Frame(_rust_name(name), path, int(line), 0) for name, path, line in places]
    return Traceback(Language.RUST, re.sub(r"', \S+:\d+:\d+$", "", head[1] or head[2] or ""), stack)


def _rust_name(symbol: str) -> str:
    """`<shop::Cart<T> as Display>::fmt::{{closure}}` is `Cart.fmt`."""
    symbol = re.sub(r"^<(.*?)(?: as .*)?>::(?=\w)", r"\1::", symbol)
    parts = re.sub(r"(::)?<.*>|::\{.*|::h[0-9a-f]{16}$", "", symbol).split("::")
    return ".".join([*(owner for owner in parts[-2:-1] if owner[:1].isupper()), parts[-1]])


def _java(text: str) -> Traceback | None:
    blocks = re.findall(r'(?m)^Exception in thread ".*?" (.*)\n(?:(?!\tat ).*\n){0,20}((?:\tat .*\n)+)', text)
    if not blocks:
        return None
    message, body = blocks[0]
    stack = []
    for module, name, file, line in re.findall(r"\tat (\S+/)?([^\s(/]+)\(([^:()\n]+):(\d{1,9})\)", body):
        *package, owner, method = f".{name}".split(".")
        path = "/".join(filter(None, [module and "<jdk>", *package, file]))
        stack.append(Frame(f"{owner.rpartition('$')[2]}.{method}", path, int(line), 0))
    return Traceback(Language.JAVA, re.sub(r"^(\w+\.)+", "", message), stack)


_READERS: dict[Language, Callable[[str], Traceback | None]] = {
    Language.PYTHON: _python,
    Language.GO: _go,
    Language.RUST: _rust,
    Language.JAVA: _java,
    Language.NODE: _node,
}
