"""Escapes the characters that could control a terminal or reorder text. It is for all text from a target or a model."""

from collections.abc import Callable

Say = Callable[[str], None]
"""A function that shows the user one line of progress."""


def harmless(text: str) -> str:
    """Return the text as one line, with an escape for each character that is neither printable nor a tab."""
    if text.replace("\t", " ").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def harmless_lines(text: str) -> str:
    """Apply `harmless` to each line of the text, and keep the line breaks.

    Call `harmless` on an untrusted name before putting it in the text, or a line break in the name will be kept too.
    """
    return "\n".join(map(harmless, text.split("\n")))


def well_formed(text: str) -> str:
    """Return text that UTF-8 can encode.

    Each surrogate pair becomes one character, and a lone surrogate is replaced.
    """
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
