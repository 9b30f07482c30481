"""Escapes whatever could control a terminal or reorder text. All text from a target or a model passes through here."""

from collections.abc import Callable

Say = Callable[[str], None]
"""A function that shows the user one line of progress."""


def harmless(text: str) -> str:
    """Return the text as one line, with an escape for each character that is neither printable nor a tab."""
    if text.replace("\t", " ").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def harmless_lines(text: str) -> str:
    """Apply `harmless` to each line. Escape any untrusted name in the text first, or that name can add lines."""
    return "\n".join(map(harmless, text.split("\n")))


def well_formed(text: str) -> str:
    """Join the halves of surrogate pairs, and replace lone ones, which UTF-8 cannot carry."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
