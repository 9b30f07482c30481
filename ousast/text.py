"""The one rule for text from a target or a model: whatever could drive a terminal or reorder text is spelled out."""

from collections.abc import Callable

Say = Callable[[str], None]
"""Tells the user one line of progress."""


def harmless(text: str) -> str:
    """Return the text as one line, with an escape for each character that is neither printable nor a tab."""
    if text.replace("\t", " ").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def harmless_lines(text: str) -> str:
    """Apply `harmless` to each line of a message. A name within it must be made harmless first, or it can add lines."""
    return "\n".join(map(harmless, text.split("\n")))


def well_formed(text: str) -> str:
    """Join the halves of surrogate pairs, and replace lone ones, which UTF-8 cannot carry."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
