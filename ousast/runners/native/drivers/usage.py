"""What the tree shows of a function: its definition, what it calls, and how its own callers use it."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.drivers.api import ApiFunction, LibraryApi, TypeKind
from ousast.runners.native.drivers.documentation import Commented
from ousast.source.facts import Call, last_component
from ousast.source.native import NativeIndex

_ARGUMENT_LIST = r"\(((?>(?:[^()]|\([^()]*+\))*))\)"
_CONSTANT = re.compile(r'-?\d[\w.]*|"[\w .+-]*"|NULL')
_MEANS_SUCCESS = re.compile(r"(?:\b|_|[a-z])(?:OK|Ok|ok|(?i:success|succeeded|no_?error|none))$")
_STATED_SUCCESS = re.compile(r"(?i)\b(0|zero|1|true|non.?zero)\W{1,3}(on|if|for|upon|indicates) succe")
_MOST_EXAMPLES = 12


class ApiUsage:
    def __init__(self, layout: HeaderLayout, index: NativeIndex) -> None:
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
        """With its documentation, and with the parameter names that only its definition gives."""
        named = zip(function.parameters, self.parameter_names(function), strict=True)
        parameters = tuple(replace(one, name=one.name or name) for one, name in named)
        doc = f"{self._file(function.header).doc(function.line)} {self._definition(function.symbol)[1]}"
        return replace(function, parameters=parameters, doc=doc)

    def parameter_names(self, function: ApiFunction) -> list[str]:
        """As its definition has them, if that can be read."""
        head = self.definition(function).partition("{")[0]
        signature = re.search(rf"{re.escape(function.short_name)}\s*{_ARGUMENT_LIST}", head)
        names = [
            name for part in _arguments(signature[1] if signature else "") for name in re.findall(r"\w+", part)[-1:]
        ]
        return names if len(names) == len(function.parameters) else [one.name for one in function.parameters]

    def definition(self, function: ApiFunction) -> str:
        return self._definition(function.symbol)[0]

    def reach(self, *functions: ApiFunction) -> frozenset[str]:
        """The names of these, and of all that they may call."""
        return frozenset[str]().union(*(self._reach(last_component(function.symbol)) for function in functions))

    def callers(self, function: ApiFunction) -> set[str]:
        """Within the library."""
        return self._callers.get(last_component(function.symbol), set())

    def is_used(self, function: ApiFunction) -> bool:
        return function.short_name in self._examples

    def follows(self, first: ApiFunction, then: ApiFunction) -> bool:
        """Whether a test or a program calls both, in this order."""
        earliest = {call.caller: call.line for call in reversed(self._examples.get(first.short_name, []))}
        later = self._examples.get(then.short_name, [])
        return any(earliest[call.caller] <= call.line for call in later if call.caller in earliest)

    def example_values(self, function: ApiFunction, position: int) -> list[str]:
        """The constants that callers pass there, the commonest first. Tests come last: they pass bad ones too."""
        calls = sorted(self._examples.get(function.short_name, []), key=lambda call: "test" in call.caller.file)
        values: list[str] = []
        for call in calls[:_MOST_EXAMPLES]:
            code = self._file(call.caller.file).code(call.line, call.line + 5)
            if match := re.search(rf"\b{re.escape(function.short_name)}\s*{_ARGUMENT_LIST}", code):
                given = _arguments(match[1])[position : position + 1]
                values += (value for value in given if _CONSTANT.fullmatch(value) or value in function.constants)
        return sorted(dict.fromkeys(values), key=values.count, reverse=True)

    def success(self, function: ApiFunction, call: str, api: LibraryApi) -> str | None:
        """A condition that holds if `call` succeeded; None if its result does not say."""
        result = function.result
        if result.kind is TypeKind.POINTER:
            return f"!{call}" if re.search(r"(?i)result|err", result.name) else call
        if result.kind is TypeKind.BOOL or "bool" in result.name.lower():
            return call
        if not result.is_scalar:
            return None
        # What comes after the first label is the way out for errors.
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
