"""Code in any language as a row of tokens, so that two versions can be compared without their comments and layout."""

import re
from collections.abc import Callable, Sequence

from ousast.source.tree import C_FAMILY

Tokens = tuple[str, ...]

_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`'''
_REST = r"\w+|[=!]==?|<<|>>|[<>]=|[-=]>|&&|\|\||\n[ \t]*|\S"
_WITH_SLASH_COMMENTS = re.compile(rf"//.*|/\*[\s\S]*?\*/|({_STRING}|{_REST})")
_WITH_HASH_COMMENTS = re.compile(rf"#.*|({_STRING}|{_REST})")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*")


def tokens_of(code: str, file: str) -> Tokens:
    """Outside C and C++ a line's end may end a statement, so it is a token, with the indentation that follows it."""
    if file.endswith(C_FAMILY):
        found = _WITH_SLASH_COMMENTS.findall(_DIRECTIVE.sub("\\g<0>\n;", code))
        return tuple(token for token in found if token.strip())
    pattern = _WITH_HASH_COMMENTS if file.endswith((".py", ".rb")) else _WITH_SLASH_COMMENTS
    found = [token for token in pattern.findall(code) if token]
    following = [*found[1:], "\n"]
    return tuple(token for token, then in zip(found, following, strict=False) if token.strip() or then.strip())


def is_literal(token: str) -> bool:
    return token[0].isdigit() or token[0] in "\"'`"


def renaming(old: Sequence[str], new: Sequence[str], may_rename: Callable[[str, str], bool]) -> dict[str, str] | None:
    """The new name for each old one, or None if the versions differ in more than the renamings that are allowed."""
    if len(old) != len(new):
        return None
    names: dict[str, str] = {}
    for before, after in zip(old, new, strict=True):
        if before != after and (names.setdefault(before, after) != after or not may_rename(before, after)):
            return None
    return names
