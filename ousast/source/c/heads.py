"""Reads a "head", the text before a `{` or `;` in C or C++, and says what it declares. No macro is expanded."""

import re
from typing import NamedTuple

_WORD = r"[^\W\d][\w$]*+"
_QUALIFIED = rf"(?<![\w$])(?>(?:{_WORD}\s*+::\s*+)*)(?:~\s*+)?{_WORD}"
_OPERATOR = re.compile(r"\boperator\b\s*(?:\(\s*\)|[^\w\s(][^\w(]*|\w[\w\s:*&<>,\[\]]*)(?=\s*\()")
_NOISE = re.compile(
    r"(?=[_andtpf\[])(?:"  # Most of a flat head is spaces, and this lookahead skips them quickly.
    r"\b(?:__attribute(?:__)?|__declspec|alignas|_Alignas|_Pragma|noexcept|throw|decltype|__asm__|asm)\s*\(\s*\)"
    r"|\[\s*\]|\b(?:public|private|protected)(?:\s+\w+)?\s*:(?!:)|\btemplate\b|\bfinal\b(?!\s*\())"
)
_COMPARISON = re.compile(r"[<>=!]=|<<")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_AFTER_PARAMETERS = re.compile(r"\)[\w\s&]*?(?P<tail>(?P<initialisers>:(?!:))|->|\brequires\b)")
_APPLICATION = re.compile(rf"({_QUALIFIED})\s*+(\(\s*+\))(\s*+\(\s*+\))?")
_PARAMETERS = re.compile(r"^\s*(void)?\s*$|\w\s+\w|[*&]|\.\.\.")
_RECORD = re.compile(
    r"\b(class|struct|union|enum)\b(?:\s+(?:class|struct)\b)?(?:\s*\w+\s*\(\s*\))?"
    r"((?>(?:[\w\s]|::)*))(?::[\w\s:,.]*+)?$"
)
_NAMESPACE = re.compile(r'\bnamespace\b\s*((?:\w|\s*::\s*)*)[\w\s()]*$|\bextern\s*"\s*$')
_POINTER_DECLARATOR = re.compile(rf"\([\w\s:]*+\*[\s*]*+(?:const\s+)?({_WORD})\s*[)\[]")
_NOT_NAMES = {"if", "for", "while", "switch", "catch", "return", "sizeof", "requires", "static_assert"}


class Head(NamedTuple):
    text: str
    flat: str
    """A copy of `text` in which attributes, template arguments and all text in brackets are replaced by spaces."""


class Name(NamedTuple):
    text: str
    offset: int


def read_head(text: str) -> Head:
    flat = _OPERATOR.sub(lambda operator: "operator".ljust(len(operator[0])), text)
    flat = _COMPARISON.sub(_spaces, _hollow(flat))
    while (shorter := _TEMPLATE_ARGUMENTS.sub(_spaces, flat)) != flat:
        flat = shorter
    return Head(text, _NOISE.sub(_spaces, flat))


def namespace(head: Head) -> Name | None:
    """Return the name of the namespace that this text opens: "" if unnamed, and `extern` for `extern "C"`."""
    found = _NAMESPACE.search(head.flat)
    return found and Name("extern" if found[1] is None else "".join(found[1].split()), found.start())


def record(head: Head) -> tuple[str, Name] | None:
    """Return the keyword and name of the class, struct, union or enum that this text opens, or None.

    Any words between the keyword and the name are taken for macros, and skipped.
    """
    found = _RECORD.search(head.flat)
    if not found or "=" in head.flat:
        return None
    names = re.findall(_QUALIFIED, found[2]) or [""]
    return found[1], Name("".join(names[-1].split()), found.start())


def awaits_member_initialiser(head: Head) -> bool:
    """Return whether the `{` after this text is that of `member{...}` in a constructor's initialiser list."""
    tail = _AFTER_PARAMETERS.search(head.flat)
    return bool(tail and tail["initialisers"] and re.search(r"[\w>]", head.text.rstrip()[-1]))


def function(head: Head, *, typeless: bool) -> Name | None:
    """Return the name of the function whose signature this text is, or None.

    With `typeless`, the `a, b` in `f(a, b)` count as parameters, as in K&R C, and not as a macro's arguments.
    """
    tail = _AFTER_PARAMETERS.search(head.flat)
    flat = head.flat[: tail.start("tail")] if tail else head.flat
    if "=" in flat:
        return None
    applications = _APPLICATION.finditer(flat, _paragraph(flat))
    candidates = [found for found in applications if found[1] not in _NOT_NAMES]
    if not candidates:
        wrapped = re.search(rf"\([\s*&]*({_QUALIFIED})\s*[()]", head.text)
        return wrapped and Name(wrapped[1], wrapped.start(1))

    def inside(found: re.Match[str]) -> str:
        return head.text[found.start(2) + 1 : found.end(2) - 1]

    def likelihood(found: re.Match[str]) -> tuple[bool, bool, int]:
        # The other candidates are macros: a return type before the name, or an annotation after it.
        declares = bool(found[3] or typeless or _PARAMETERS.search(inside(found)))
        return bool(found[3]) or not found[1].isupper(), declares, found.start()

    best = max(candidates, key=likelihood)
    name = "".join(best[1].split())
    if name.rpartition(":")[2] == "operator" and (operator := _OPERATOR.search(head.text, best.start())):
        spelled = re.sub(r"\s+(?=\W)|(?<=\W)\s+", "", " ".join(operator[0].split()))
        name = name.removesuffix("operator") + spelled
    elif best[3] and (wrapped := re.search(_WORD, inside(best))):
        name = wrapped[0]  # `PREFIX(name)(int)`, or `void (*name(int))(int)`.
    elif not likelihood(best)[1] and "::" not in name and _stands_alone(flat, best.start()):
        arguments = "".join(inside(best).split())  # `HANDLER(name)`, or `TEST(suite, name)`.
        name = arguments if arguments.isidentifier() else f"{name}({arguments})"
    return Name(name, best.start())


def variables(head: Head) -> list[Name]:
    """Return the names that a declaration or a typedef introduces. A function prototype introduces none."""
    names = []
    for part in re.finditer(r"([^,=]+)[^,]*", head.flat):
        openings = [part.start() + found.start() for found in re.finditer(r"\(", part[1])]
        pointers = (_POINTER_DECLARATOR.match(head.text, opening) for opening in openings)
        if pointer := next(filter(None, pointers), None):
            names.append(Name(pointer[1], pointer.start(1)))
        elif openings and "=" not in part[0] and "typedef" not in head.flat:
            break
        elif words := list(re.finditer(_QUALIFIED, part[1])):
            names.append(Name("".join(words[-1][0].split()), part.start() + words[-1].start()))
    return names


def _paragraph(flat: str) -> int:
    """Return the offset at which a signature begins, after any macro calls that are followed by an empty line."""
    ends = [gap.end() for gap in re.finditer(r"\)[ \t\r]*\n[ \t\r]*\n(?=\s*\w[^(]*\()", flat)]
    return max(ends, default=0)


def _stands_alone(flat: str, offset: int) -> bool:
    return flat[:offset].rstrip()[-1:] in ("", ")")


def _hollow(text: str) -> str:
    """Replace everything inside the outermost brackets with spaces."""
    pieces, depth, done = [], 0, 0
    for bracket in re.finditer(r"[][(){}]", text):
        if bracket[0] in "([{":
            depth += 1
            if depth == 1:
                pieces.append(text[done : bracket.end()])
                done = bracket.end()
        elif depth:
            depth -= 1
            if depth == 0:
                pieces.append(" " * (bracket.start() - done))
                done = bracket.start()
    return "".join(pieces) + text[done:]


def _spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])
