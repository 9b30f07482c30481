"""Reads what the tree shows about a function: its comments, its definition, its callees and how it is called."""

import re
from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import accumulate

from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.drivers.api import ApiFunction, LibraryApi, TypeKind
from ousast.source.c.reader import CFacts
from ousast.source.facts import Call, last_component

_ARGUMENT_LIST = r"\(((?>(?:[^()]|\([^()]*+\))*))\)"
_CONSTANT = re.compile(r'-?\d[\w.]*|"[\w .+-]*"|NULL')
_MEANS_SUCCESS = re.compile(r"(?:\b|_|[a-z])(?:OK|Ok|ok|(?i:success|succeeded|no_?error|none))$")
_STATED_SUCCESS = re.compile(r"(?i)\b(0|zero|1|true|non.?zero)\W{1,3}(on|if|for|upon|indicates) succe")
_MOST_EXAMPLES = 12
_COMMENT_OR_STRING = re.compile(r'(?s)/\*.*?\*/|//[^\n]*+(?>(?:\n[ \t]*+//[^\n]*+)*)|"(?>(?:\\.|[^"\\\n])*)"')
_BLANK_LINE = re.compile(r"[ \t]*+\n[ \t]*+\n")
_END_OF_DECLARATION = re.compile(r"[;{]")
_WARNINGS = (
    r"(?<!thread.)(?<!signal.)(?<!mt.)\bunsafe\b",
    r"(?<!not )\btrusted (\w+ )?(input|data|source|environment|content|caller|file)|\bmust be (trusted|well.formed)",
    r"\bonly\b[^.]{0,30}\btrusted",
    r"\b(not|never)\W+(be )?(use|call|pass|feed|give|safe|suit|intend|design|meant|harden|protect)"
    r"[^.]{0,50}\b(untrusted|malicious|hostile)",
    r"\b(no|without) (bounds?|range|input).(check|validat)|\bdoes not (validate|check) (its|the) input",
    r"\bassumes? [^.]{0,40}\b(well.formed|validated|is valid)|\bmust (already )?(have been|be) (validated|verified)",
)
_UNSAFE = re.compile("|".join(_WARNINGS), re.IGNORECASE)


class ApiUsage:
    def __init__(self, layout: HeaderLayout, index: CFacts) -> None:
        self._index = index
        self._file = cache(lambda path: Commented(layout.text(path)))
        self._reach = cache(self._find_reach)
        self._definition = cache(self._find_definition)
        self._callees: dict[str, set[str]] = defaultdict(set)
        self._callers: dict[str, set[str]] = defaultdict(set)
        self._examples: dict[str, list[Call]] = defaultdict(list)
        programs = {function.file for function in index.definitions("main")}
        for call in index.all_calls():
            caller, callee = last_component(call.caller.name), last_component(call.callee)
            if layout.is_test(call.caller.file) or call.caller.file in programs:
                self._examples[callee].append(call)
            else:
                self._callees[caller].add(callee)
                self._callers[callee].add(caller)

    def completed(self, function: ApiFunction) -> ApiFunction:
        """Return the function with its documentation, and with the parameter names that only its definition gives."""
        named = zip(function.parameters, self.parameter_names(function), strict=True)
        parameters = tuple(replace(one, name=one.name or name) for one, name in named)
        doc = f"{self._file(function.header).doc(function.line)} {self._definition(function.symbol)[1]}"
        return replace(function, parameters=parameters, doc=doc)

    def parameter_names(self, function: ApiFunction) -> list[str]:
        """Return the parameter names of the function's definition, or else those of its declaration."""
        head = self.definition(function).partition("{")[0]
        signature = re.search(rf"{re.escape(function.short_name)}\s*{_ARGUMENT_LIST}", head)
        names = [
            name for part in _arguments(signature[1] if signature else "") for name in re.findall(r"\w+", part)[-1:]
        ]
        return names if len(names) == len(function.parameters) else [one.name for one in function.parameters]

    def definition(self, function: ApiFunction) -> str:
        return self._definition(function.symbol)[0]

    def reach(self, *functions: ApiFunction) -> frozenset[str]:
        """Return the names of these functions, and of all functions that they may call."""
        return frozenset[str]().union(*(self._reach(last_component(function.symbol)) for function in functions))

    def callers(self, function: ApiFunction) -> set[str]:
        """Return the names of the function's callers within the library."""
        return self._callers.get(last_component(function.symbol), set())

    def is_used(self, function: ApiFunction) -> bool:
        return function.short_name in self._examples

    def follows(self, first: ApiFunction, then: ApiFunction) -> bool:
        """Return whether some function in the tree's tests or programs calls `first` and later calls `then`."""
        earliest = {call.caller: call.line for call in reversed(self._examples.get(first.short_name, []))}
        later = self._examples.get(then.short_name, [])
        return any(earliest[call.caller] <= call.line for call in later if call.caller in earliest)

    def example_values(self, function: ApiFunction, position: int) -> list[str]:
        """Return the constants that the tree's programs and tests pass as the argument at `position`, commonest first.

        Only a few calls are read, and those in tests last, since tests also pass invalid values.
        """
        calls = sorted(self._examples.get(function.short_name, []), key=lambda call: "test" in call.caller.file)
        values: list[str] = []
        for call in calls[:_MOST_EXAMPLES]:
            code = self._file(call.caller.file).code(call.line, call.line + 5)
            if match := re.search(rf"\b{re.escape(function.short_name)}\s*{_ARGUMENT_LIST}", code):
                given = _arguments(match[1])[position : position + 1]
                values += (value for value in given if _CONSTANT.fullmatch(value) or value in function.constants)
        return sorted(dict.fromkeys(values), key=values.count, reverse=True)

    def success(self, function: ApiFunction, call: str, api: LibraryApi) -> str | None:
        """Return a C condition that holds if `call` succeeded, or None if the function's result does not tell."""
        result = function.result
        if result.kind is TypeKind.POINTER:
            return f"!{call}" if re.search(r"(?i)result|err", result.name) else call
        if result.kind is TypeKind.BOOL or "bool" in result.name.lower():
            return call
        if not result.is_scalar:
            return None
        # The code after the first label usually handles errors.
        body = re.split(r"(?m)^[ \t]*(?!default)\w+:[ \t]*$", self.definition(function))[0]
        returned = [value.strip("() \n\t") for value in re.findall(r"\breturn\b([^;]*);", body)]
        names = [name for name in (*api.enums.get(result.tag, ()), *returned) if name in function.constants]
        if good := next(filter(_MEANS_SUCCESS.search, names), None):
            return f"{call} == {good}"
        if stated := _STATED_SUCCESS.search(function.doc):
            return f"{call} == 0" if stated[1].lower() in ("0", "zero") else call
        last = returned[-1].lower() if returned else "0"
        if last != "0" and (last in ("1", "true") or {"0", "1"} <= set(returned)):
            return f"{call} > 0"
        return f"{call} >= 0" if last != "0" and any(value.startswith("-") for value in returned) else f"{call} == 0"

    def _find_definition(self, symbol: str) -> tuple[str, str]:
        for found in self._index.definitions(symbol)[:1]:
            file = self._file(found.file)
            return file.code(found.first_line, found.last_line), file.doc(found.first_line)
        return "", ""

    def _find_reach(self, name: str) -> frozenset[str]:
        seen, waiting = {name}, [name]
        while waiting:
            new = self._callees.get(waiting.pop(), set()) - seen
            seen |= new
            waiting += new
        return frozenset(seen)


def _arguments(text: str) -> list[str]:
    return [part.strip() for part in re.findall(r'(?>(?:[^,("]|"(?>(?:\\.|[^"\\])*)"|\([^()]*+\))+)', text)]


class Commented:
    """A C or C++ file's text with the positions of its comments, so that code and documentation can be read apart."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._comments = [match.span() for match in _COMMENT_OR_STRING.finditer(text) if match[0][0] == "/"]

    def code(self, first_line: int, last_line: int) -> str:
        text = self._text[self._offset(first_line) : self._offset(last_line + 1)]
        return _COMMENT_OR_STRING.sub(lambda match: match[0] if match[0][0] == '"' else "", text)

    def doc(self, line: int) -> str:
        """Return a declaration's text, with the comment that follows it or else the comment above it."""
        text, comments, start = self._text, self._comments, self._offset(line)
        end = found.end() if (found := _END_OF_DECLARATION.search(text, start)) else start
        above, below = comments[: bisect(comments, (start,))][-1:], comments[bisect(comments, (end,)) :][:1]
        parts = [text[start:end]]
        for first, last in below if text[end - 1 : end] == ";" else ():
            gap = text[end:first]
            # A comment on the next line belongs here only if it touches no later declaration.
            if not gap.strip() and ("\n" not in gap or (gap.count("\n") == 1 and _BLANK_LINE.match(text, last))):
                parts.append(text[first:last])
                above = [] if "\n" in gap else above
        for first, last in above:
            between = text[last:start]
            trails_code = text[text.rfind("\n", 0, first) + 1 : first].strip()
            if not trails_code and not _BLANK_LINE.search(between.lstrip()) and "}" not in between:
                parts.append(text[first : last if ";" in between else start])
        return " ".join(re.sub(r"(?m)^[ \t]*(/?\*+|//+)", " ", "\n".join(parts)).split())

    def _offset(self, line: int) -> int:
        return self._starts[min(line, len(self._starts)) - 1]


def caveat(function: ApiFunction) -> str | None:
    """Return the words in a function's name or documentation that warn against hostile input, or else None."""
    match = re.search(r"(?i)unsafe|unchecked|no_?check|(?<!un)trusted", function.short_name) or _UNSAFE.search(
        function.doc
    )
    return f"{function.name}: {match[0]}" if match else None
