"""Text from a target or a model must not drive the terminal."""

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def escape_controls(text: str) -> str:
    return text.translate(_ESCAPES)
