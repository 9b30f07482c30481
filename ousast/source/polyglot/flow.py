"""Traces where the values in a function come from, in one pass over its code from top to bottom."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from tree_sitter import Node

from ousast.source.polyglot import values
from ousast.source.polyglot.model import SELF, Invocation, Taint, Value, last_name
from ousast.source.polyglot.syntax import DEEPEST, Syntax
from ousast.source.polyglot.values import Arguments, RoutineState, sanitised

TEXT = "<text>"
"""The rules treat joining or formatting strings as a call to a function with this made-up name."""

# The factors by which each kind of step lowers the weight of a value's origins.
_THROUGH_CALL, _THROUGH_DEFENCE, _THROUGH_MEMBER, _INTO_CONTAINER = 0.8, 0.55, 0.9, 0.6
_JOINING = {"+", ".", "%", "/", "<<"}
_CHOOSING = {"||", "&&", "??", "?:", "|"}
_CONSTRUCTED = re.compile(r"(?:^|\.)([A-Z]\w*)(?:\.new)?\(\)$")


class Flow(ABC):
    """Works out where each expression's value comes from. A subclass handles definitions of functions and classes."""

    frame: RoutineState

    def __init__(self, syntax: Syntax, imports: dict[str, tuple[str, str]]) -> None:
        self.syntax = syntax
        self.rules = syntax.rules
        self.cut_short = False
        self._imports = imports
        self._depth = 0
        self._visitors: dict[str, Callable[[Node], Value]] = {
            "": self._all_children,
            "append": partial(self._assignment, appends=True),
            "argument": self._all_children,
            "assign": self._assignment,
            "backwards": lambda node: self._all(syntax.children(node)[::-1]),
            "block": self._block,
            "call": self._call,
            "class": self.visit_class,
            "function": self.visit_function,
            "index": self._index,
            "keyword": lambda node: self.visit(syntax.part(node, "value")),
            "member": self._member,
            "name": self._name,
            "operator": self._operation,
            "return": self._return,
            "string": self._string,
        }

    @abstractmethod
    def visit_class(self, node: Node) -> Value: ...

    @abstractmethod
    def visit_function(self, node: Node) -> Value: ...

    @abstractmethod
    def visit_callbacks(self, call: Node, arguments: Sequence[Node], given: Value) -> Value:
        """Analyse the callbacks among a call's arguments. The called function may pass them the value `given`."""

    @abstractmethod
    def note_assignment(self, node: Node, name: str) -> None: ...

    def visit(self, node: Node | None) -> Value:
        if not node or not (visitor := self._visitors.get(self.syntax.role(node))):
            return ()
        if self._depth == DEEPEST:
            self.cut_short = True
            return ()
        self._depth += 1
        value = visitor(node)
        self._depth -= 1
        return () if value and node.id in self.syntax.tests else value

    def _all(self, nodes: Sequence[Node]) -> Value:
        return values.merged(map(self.visit, nodes))

    def _all_children(self, node: Node) -> Value:
        return values.merged(map(self.visit, node.named_children))

    def _block(self, node: Node) -> Value:
        value: Value = ()
        with self.frame.variables.block():
            for statement in self.syntax.children(node):
                value = self.visit(statement)
        return value

    def _return(self, node: Node) -> Value:
        self.frame.note_return(self._all_children(node))
        return ()

    def _name(self, node: Node) -> Value:
        name = self.syntax.path(node)
        if name in self.frame.variables.values:
            return self.frame.variables.values[name]
        if source := self._source(name):
            return source
        if name != SELF and self.rules["bare_call"].match(name):
            return self._note_call(Invocation(name, self.syntax.line(node.start_byte)))
        is_field = self.rules.implicit_self and not name[:1].isupper() and name != SELF and "." not in name
        return self._field(f"{SELF}.{name}" if is_field else name)

    def _member(self, node: Node) -> Value:
        path, whole = self.syntax.path(node), self.visit(self.syntax.part(node, "object"))
        if path in self.frame.variables.values:
            return self.frame.variables.values[path]
        if self.rules.fits("inert_member", last_name(path)):
            return ()
        if any(taint.kind == "request" for taint in whole):
            return [one for one in whole if not self.rules.fits("server_chosen", f"{one.name}.{last_name(path)}")]
        return self._source(path) or self._field(path) or values.weakened(whole, _THROUGH_MEMBER)

    def _index(self, node: Node) -> Value:
        """Return the origins of `container[key]`, which are the container's. The key only chooses, so it adds none."""
        self._key(node)
        return self.visit(self.syntax.part(node, "object"))

    def _key(self, index: Node) -> Value:
        container = self.syntax.part(index, "object")
        return self._all([child for child in index.named_children if child != container])

    def _source(self, path: str) -> Value:
        full = self._imported(path)
        if self.rules.fits("request", full):
            return [Taint("request", path)]
        return [Taint("outside", path)] if self.rules.fits("outside", full) else ()

    def _field(self, path: str) -> Value:
        owner, _, name = path.rpartition(".")
        if owner != SELF:
            return ()
        return self.frame.variables.values.get(path, [Taint("field", name, self.frame.number)])

    def _imported(self, path: str) -> str:
        """Expand an imported name at the start of a dotted path: after `import os as o`, `o.system` is `os.system`."""
        first, dot, rest = path.partition(".")
        if first not in self._imports:
            return path
        module, name = self._imports[first]
        return ".".join(filter(None, [re.sub(r"[/\\]|::", ".", module.removeprefix("node:")), name])) + dot + rest

    def _operation(self, node: Node) -> Value:
        value = self._all_children(node)
        operator = self.syntax.text(node.child_by_field_name("operator"))
        if operator in _JOINING:
            return self._composed(node, value)
        return value if operator in _CHOOSING else ()

    def _string(self, node: Node) -> Value:
        known = self.frame.variables.values
        named = [known.get(name, ()) for name in self.rules["placeholder"].findall(self.syntax.text(node))]
        return self._composed(node, values.merged([self._all_children(node), *named]))

    def _composed(self, node: Node, value: Value) -> Value:
        if not value:
            return ()
        value = values.built(value)
        self._reach(node, TEXT, {0: value})
        return sanitised(self.rules.meaning(TEXT), partial(self.syntax.text, node), value)

    def _reach(self, node: Node, callee: str, given: Arguments) -> None:
        if any(given.values()) and (meaning := self.rules.meaning(self._imported(callee))).sinks:
            line = self.syntax.line(node.start_byte)
            self.frame.note_sinks(meaning, callee, line, partial(self.syntax.text, node), given)

    def _assignment(self, node: Node, *, appends: bool = False) -> Value:
        """Visit anything that binds names to a value, such as an assignment or the head of a loop."""
        part = partial(self.syntax.part, node)
        target, source = part("target") or part("left"), part("value") or part("right")
        value = self.visit(source)
        if target:
            while not self.syntax.role(target) and target.named_child_count == 1:
                target = target.named_children[0]
            self._bind(node, target, self._composed(node, value) if appends else value, appends)
            if source and (constructed := _CONSTRUCTED.search(self.syntax.path(source))):
                self.frame.variables.types[self.syntax.path(target)] = constructed[1]
        self._all([child for child in node.named_children if child != target and child != source])
        return value

    def _bind(self, node: Node, target: Node, value: Value, appends: bool) -> None:
        variables, role, path = self.frame.variables, self.syntax.role(target), self.syntax.path(target)
        if role == "index":
            container = self.syntax.part(target, "object")
            outer_key = self._key(container) if container and self.syntax.role(container) == "index" else ()
            self._reach(node, f"{path}=", {0: value, "key": self._key(target), "outer key": outer_key})
            self._put_into(path.partition("[")[0], values.weakened(value, _INTO_CONTAINER))
            return
        if role == "member":
            self.visit(self.syntax.part(target, "object"))
        self._reach(node, f"{path}=", {0: value})
        for name in [path] if role == "member" else self.syntax.bound(target):
            (variables.extend if appends else variables.assign)(name, value)
            self._store(name, value)
            self.note_assignment(node, name)

    def _put_into(self, container: str, value: Value) -> None:
        if value and container != SELF and not self._source(container):
            self.frame.variables.assign(container, values.merged([self._held(container), value]))
            self._store(container, value)

    def _held(self, path: str) -> Value:
        return self.frame.variables.values.get(path) or self._field(path)

    def _store(self, path: str, value: Value) -> None:
        owner, _, field = path.rpartition(".")
        if value and owner == SELF:
            self.frame.routine.stores.append((field, value))

    def _call(self, node: Node) -> Value:
        syntax = self.syntax
        callee, function = syntax.callee(node), syntax.part(node, "function")
        receiver = self._receiver(node, function)
        nodes = self._argument_nodes(node, callee)
        given = self._arguments(nodes)
        inputs = values.merged(given.values())
        self._reach(node, callee, {**given, SELF: receiver} if receiver else given)
        result: Value = ()
        if callee != node.type:
            name = syntax.part(node, "name") or function or node
            receiver_type = self.frame.variables.types.get(callee.rpartition(".")[0], "")
            line = syntax.line(name.end_byte - 1)
            result = self._note_call(Invocation(callee, line, receiver_type, True, list(given.items())))
        meaning = self.rules.meaning(self._imported(callee))
        both = values.merged([receiver, inputs])
        match meaning.effect:
            case "carries":
                value = both
            case "builds":
                value = self._composed(node, both)
            case "collects":
                self._put_into(callee.partition("()")[0].rpartition(".")[0], values.built(inputs))
                value = both
            case "looks_up":
                value = receiver
            case "defends":
                value = values.weakened(both, _THROUGH_DEFENCE)
            case _:
                value = values.merged([values.weakened(both, _THROUGH_CALL), result])
        if not any(taint.kind == "request" for taint in receiver):
            value = self._source(callee) or values.merged([self._read_from_request(callee, nodes), value])
        value = values.merged([value, self.visit_callbacks(node, nodes, value)])
        return sanitised(meaning, partial(syntax.text, node), value)

    def _read_from_request(self, callee: str, arguments: Sequence[Node]) -> Value:
        """If the call is to a helper such as `string_argument(request, "name")`, mark its result as request input."""
        fits = self.rules.fits
        if fits("request_reader", callee) and any(fits("whole_request", self.syntax.path(one)) for one in arguments):
            return [Taint("request", f"{last_name(callee)}(request)", weight=_THROUGH_CALL)]
        return ()

    def _note_call(self, call: Invocation) -> Value:
        """Record a call, and return a placeholder for its result."""
        calls = self.frame.calls
        calls.append(call)
        return [Taint("result", "", self.frame.number, len(calls) - 1)]

    def _receiver(self, call: Node, function: Node | None) -> Value:
        if function and self.syntax.role(function) == "member":
            return self.visit(self.syntax.part(function, "object"))
        if function and self.syntax.role(function) != "name":
            return self.visit(function)
        return self.visit(self.syntax.part(call, "object"))

    def _argument_nodes(self, call: Node, callee: str) -> list[Node]:
        listed = call if callee == call.type else self.syntax.part(call, "arguments")
        nodes = [listed] if listed and listed != call and self.syntax.role(listed) else self.syntax.children(listed)
        unwrapped = (
            node.named_children[-1] if self.syntax.role(node) == "argument" and node.named_child_count else node
            for node in nodes
        )
        return [*unwrapped, *filter(None, [self.syntax.part(call, "block")])]

    def _arguments(self, nodes: Sequence[Node]) -> dict[int | str, Value]:
        given: dict[int | str, Value] = {}
        for position, node in enumerate(nodes):
            role = self.syntax.role(node)
            if role != "function" and (value := self.visit(node)):
                given[self.syntax.text(self.syntax.part(node, "name")) if role == "keyword" else position] = value
            if role in ("name", "member") and (path := self.syntax.path(node)) not in self.frame.variables.values:
                self.frame.calls.append(Invocation(path, self.syntax.line(node.start_byte), called=False))
        return given
