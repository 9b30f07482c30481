"""What the tree says about a function: its documentation, its definition, and how its own callers use it."""

import re
from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from functools import cache

from ousast.probe.build.loose import Layout
from ousast.probe.drivers.api import Api, Function, Kind
from ousast.source import tree
from ousast.source.index import Call, Index

_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*+(?:\n[ \t]*+//[^\n]*+)*+|"(?:\\.|[^"\\\n])*"', re.S)
_BLANK_LINE = re.compile(r"[ \t]*+\n[ \t]*+\n")
_UNSAFE = re.compile(
    r"(?i)(?<!thread.)(?<!signal.)(?<!mt.)\bunsafe\b|\btrusted (\w+ )?(input|data|source|environment|content|caller)"
    r"|\b(not|never)\b[^.]{0,50}\b(untrusted|malicious)|\bmust be (trusted|well.formed)|only\b[^.]{0,30}\btrusted"
    r"|\b(no|without) (bounds?|range|input) (check|validat)|assumes? [^.]{0,40}\b(well.formed|validated|is valid)"
    r"|must (already )?(have been|be) (validated|verified)"
)
_GOOD = r"(?:OK|SUCCESS|SUCCEEDED|NO_?ERROR|NONE)"
_MOST_EXAMPLES = 12


class Usage:
    def __init__(self, layout: Layout, index: Index) -> None:
        self._layout = layout
        self._index = index
        self._files = set(layout.files)
        self._lines = cache(self._read_lines)
        self._comments = cache(self._find_comments)
        self._callees: dict[str, set[str]] = defaultdict(set)
        self._examples: dict[str, list[Call]] = defaultdict(list)
        programs = {function.file for function in index.definitions("main")}
        for call in index.all_calls():
            callee = call.callee.rpartition("::")[2]
            if tree.is_test(call.caller.file) or call.caller.file in programs:
                self._examples[callee].append(call)
            else:
                self._callees[call.caller.name.rpartition("::")[2]].add(callee)

    def completed(self, function: Function) -> Function:
        """With its documentation, and with the parameter names that only its definition gives."""
        signature = re.search(r"\(((?:[^()]|\([^()]*\))*)\)\s*[^()]*\{", self.definition(function))
        names = [re.findall(r"\w+", part)[-1:] for part in _arguments(signature[1])] if signature else []
        parameters = function.parameters
        if len(names) == len(parameters) and all(names):
            parameters = tuple(
                replace(one, name=one.name or name) for one, (name,) in zip(parameters, names, strict=True)
            )
        return replace(function, parameters=parameters, doc=self._doc(function))

    def definition(self, function: Function) -> str:
        for found in self._index.definitions(function.symbol)[:1]:
            text = "\n".join(self._lines(found.file)[found.first_line - 1 : found.last_line])
            return _COMMENT_OR_STRING.sub(lambda match: match[0] if match[0][0] == '"' else "", text)
        return ""

    def reach(self, *functions: Function) -> set[str]:
        """The names of all that these may call."""
        seen = {function.symbol.rpartition("::")[2] for function in functions}
        waiting = list(seen)
        while waiting:
            new = self._callees.get(waiting.pop(), set()) - seen
            seen |= new
            waiting += new
        return seen

    def is_used(self, function: Function) -> bool:
        return function.short_name in self._examples

    def follows(self, first: Function, then: Function) -> bool:
        """Whether a test or a program calls both, in this order."""
        return any(
            early.caller == late.caller and early.line <= late.line
            for early in self._examples.get(first.short_name, [])[:50]
            for late in self._examples.get(then.short_name, [])[:50]
        )

    def example_values(self, function: Function, position: int, api: Api) -> list[str]:
        """The constants that callers pass there, the commonest first. Tests pass bad ones on purpose, so come last."""
        calls = sorted(
            self._examples.get(function.short_name, []), key=lambda call: "test" in call.caller.file
        )
        values = []
        for call in calls[:_MOST_EXAMPLES]:
            text = " ".join(self._lines(call.caller.file)[call.line - 1 : call.line + 5])
            match = re.search(rf"\b{re.escape(function.short_name)}\s*\(((?:[^()]|\([^()]*\))*)\)", text)
            for value in _arguments(match[1])[position : position + 1] if match else ():
                if re.fullmatch(r'-?\d[\w.]*|"[\w .+-]*"|NULL', value) or value in api.constants:
                    values.append(value)
        return sorted(dict.fromkeys(values), key=values.count, reverse=True)

    def success(self, function: Function, call: str, api: Api) -> str | None:
        """A condition that holds if `call` succeeded; None if its result does not say."""
        result = function.result
        if result.kind is Kind.POINTER:
            return f"!{call}" if re.search(r"(?i)result|err", result.name) else call
        if result.kind is Kind.BOOL or re.search(r"(?i)bool", result.name):
            return call
        if not result.is_scalar:
            return None
        body = re.split(r"(?m)^\s*(?!default)\w+:\s*$", self.definition(function))[0]
        returned = re.findall(r"\breturn\s*\(?\s*([^;]*?)\s*\)?\s*;", body)
        named = [name for name in (*api.enums.get(result.tag, ()), *returned) if name in api.constants]
        if good := next((name for name in named if re.search(rf"(?i)(\b|_|[a-z]){_GOOD}$", name)), None):
            return f"{call} == {good}"
        if stated := re.search(
            r"(?i)\b(0|zero|1|true|non.?zero)\W{1,3}(on|if|for|upon|indicates) succe", function.doc
        ):
            return f"{call} == 0" if stated[1].lower() in ("0", "zero") else call
        if returned and returned[-1].lower() in ("1", "true"):
            return f"{call} > 0"
        if returned and returned[-1] != "0" and any(value.startswith("-") for value in returned):
            return f"{call} >= 0"
        return (
            f"{call} > 0"
            if "0" in returned[:-1] and "1" in returned and returned[-1] != "0"
            else f"{call} == 0"
        )

    def _read_lines(self, path: str) -> list[str]:
        return self._layout.text(path).split("\n") if path in self._files else []

    def _doc(self, function: Function) -> str:
        """A declaration's own text, with the comment that follows it or else the one that it stands under."""
        text, comments = self._comments(function.header)
        start = sum(len(line) + 1 for line in self._lines(function.header)[: function.line - 1])
        end = found.end() if (found := re.compile("[;{]").search(text, start)) else start
        before, after = comments[: bisect(comments, (start,))][-1:], comments[bisect(comments, (end,)) :][:1]
        parts = [text[start:end]]
        for first, last in after:
            gap = text[end:first]
            # A comment on the next line belongs here only if it touches no later declaration.
            if not gap.strip() and ("\n" not in gap or (gap.count("\n") == 1 and _BLANK_LINE.match(text, last))):
                parts.append(text[first:last])
                before = [] if "\n" in gap else before
        for first, last in before:
            trails_code = text[text.rfind("\n", 0, first) + 1 : first].strip()
            if not trails_code and not _BLANK_LINE.search(text[last:start].lstrip()):
                parts.append(text[first:start] if ";" not in text[last:start] else text[first:last])
        return " ".join(re.sub(r"(?m)^[ \t]*(/?\*+|//+)", " ", "\n".join(parts)).split())

    def _find_comments(self, path: str) -> tuple[str, list[tuple[int, int]]]:
        text = "\n".join(self._lines(path))
        return text, [match.span() for match in _COMMENT_OR_STRING.finditer(text) if match[0][0] == "/"]


def caveat(function: Function) -> str | None:
    """The words with which the tree warns against giving this function hostile input."""
    match = re.search(r"(?i)unsafe|unchecked|(?<!un)trusted", function.short_name) or _UNSAFE.search(
        function.doc
    )
    return f"{function.name}: {match[0]}" if match else None


def _arguments(text: str) -> list[str]:
    return [part.strip() for part in re.findall(r'(?:[^,("]|"(?:\\.|[^"\\])*"|\([^()]*\))+', text)]
