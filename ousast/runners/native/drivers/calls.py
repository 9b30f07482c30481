"""Writes the C code for one API call in a driver, with the setup of its arguments and the cleanup afterwards."""

from collections.abc import Sequence

from ousast.runners.native.drivers import naming, values
from ousast.runners.native.drivers.api import ApiFunction, TypeKind
from ousast.runners.native.drivers.catalog import ApiCatalog, product, subject
from ousast.runners.native.drivers.objects import ObjectMaker, is_owned
from ousast.runners.native.drivers.roles import INPUTS, Role, Slot
from ousast.runners.native.drivers.script import CannotCallSafely, Object, Script

_NEEDS_ROOM = ("at least", "enough", "must be large", "must be big", "minimum")
_TEXTS = (Role.STRING, Role.CPP_TEXT)


class Caller:
    def __init__(self, catalog: ApiCatalog, alternative: int) -> None:
        self.catalog = catalog
        self.script = Script(catalog.api.cpp)
        self.maker = ObjectMaker(
            catalog, self.script, lambda function, on: self.perform(function, on=on, checked=not on), alternative
        )

    def perform(
        self, function: ApiFunction, *, fed: bool = False, on: Sequence[Object] = (), checked: bool = True
    ) -> list[Object]:
        """Write a call into the driver. With `checked`, the code after it runs only if the call succeeded.

        Return the library objects that later code may use. Any object that the call created comes first.
        """
        script, made = self.script, product(function)
        zeroed = len(self.maker.zeroed)
        expression, objects = self.call(function, fed=fed, on=on)
        if function.is_constructor:
            name = script.name(function.short_name)
            script.do(f"{made.name} {name}{expression.removeprefix(function.name).removeprefix('()')};")
            return [Object(made, f"&{name}"), *objects]
        if made.tag and function.result.object.tag == made.tag:
            objects.insert(0, self._keep_result(function, expression))
        elif self._returns_new_memory(function):
            script.only_if(memory := script.variable(function.result.writable(), "memory", expression))
            script.defer(f"{self._deallocator(function)}({memory});")
        elif checked and (success := self.catalog.usage.success(function, expression, self.catalog.api)):
            script.only_if(success)
        else:
            script.do(f"{expression};")
        # The structs that the call fills can be used or released only after a known success.
        filled = [one for one in self.maker.zeroed[zeroed:] if checked and one in objects and not one.type.const]
        new = [one for one in objects if one not in script.objects and one not in on and one.type.tag == made.tag]
        for one in new[:1]:
            if not one.is_local:
                script.only_if(one.pointer)
            if is_owned(one, function):
                self.maker.release_later(one, function)
        for one in filled:
            self.maker.release_later(one, function)
        return list(dict.fromkeys([*new[:1], *filled, *objects]))

    def call(self, function: ApiFunction, *, fed: bool = False, on: Sequence[Object] = ()) -> tuple[str, list[Object]]:
        """Return the C expression for a call, and the library objects that the call takes or fills in.

        With `fed`, the call is passed the fuzzer's input. `on` holds existing objects to use as arguments.
        """
        slots, given = self.catalog.slots[function], list(on)
        callee, objects = function.name, []
        if function.owner and not function.is_constructor:
            objects.append(given.pop(0) if given else self.maker.obtain(function.owner, function))
            callee = objects[0].method(function)
        view = self.catalog.view_of_input(function) if fed else None
        inputs = [at for at, slot in enumerate(slots) if slot.role in INPUTS and fed and view is None]
        # Beside a buffer or a file, a string is only a name. Among several strings, the first is the input.
        inputs = [at for at in inputs if slots[at].role not in _TEXTS] or inputs[:1]
        hands_out_an_object = function.short_name in naming.MAKES and product(function).tag
        arguments: dict[int, str] = {}
        for at, slot in sorted(enumerate(slots), key=lambda pair: _writing_order(pair[1])):
            if hands_out_an_object and self.catalog.is_allocator(slot.parameter.type.pointee):
                arguments[at] = "NULL"  # By convention, this means the default allocator.
            elif slot.role is Role.OBJECT:
                found = self._object(function, slot, given, is_view=at == view)
                if found in objects and not slot.parameter.type.object.const:
                    raise CannotCallSafely
                objects.append(found)
                arguments[at] = found.pointer if slot.parameter.type.kind is TypeKind.POINTER else found.value
            elif slot.role is Role.OUT:
                arguments[at] = self._out(slot, objects)
            elif slot.measures is not None:
                measured = slots[slot.measures].role
                arguments[at] = values.size_of(slot, measured, arguments[slot.measures], self.script)
            else:
                arguments[at] = values.the_input(slot, self.script) if at in inputs else self._value(function, at)
        self.script.called.append(function)
        return f"{callee}({', '.join(arguments[at] for at in range(len(slots)))})", objects

    def _object(self, function: ApiFunction, slot: Slot, given: list[Object], *, is_view: bool) -> Object:
        wanted = slot.parameter.type.object
        for found in given:
            if wanted.tag in self.catalog.api.lineage(found.type.tag):
                given.remove(found)
                return found
        return self.maker.view(wanted, function) if is_view else self.maker.obtain(wanted, function)

    def _out(self, slot: Slot, objects: list[Object]) -> str:
        declared = slot.parameter.type
        name = self.script.variable(declared.pointee.writable(), slot.parameter.name or "out")
        if declared.pointee.kind is TypeKind.POINTER and declared.pointee.object.tag:
            objects.append(Object(declared.pointee.object, name))
        return values.passed_as(declared, name)

    def _value(self, function: ApiFunction, at: int) -> str:
        role, parameter, _ = self.catalog.slots[function][at]
        script, declared = self.script, parameter.type.writable()
        examples = self.catalog.usage.example_values(function, at)
        match role:
            case Role.NUMBER:
                return f"({declared.declare()}){values.number(parameter, function, examples, self.catalog.api, script)}"
            case Role.SETTING | Role.STRING:
                return f"({declared.declare()}){values.setting(parameter, examples)}"
            case Role.CPP_TEXT if declared.kind is not TypeKind.POINTER:
                return f"{declared.object.name}()"
            case Role.CALLBACK:
                return values.callback(parameter, script)
            case Role.USER_DATA:
                return self.maker.user_data
            case Role.SINK:
                return values.sink(declared, script)
            case Role.GUESSED_OUTPUT:
                return values.guessed_output(declared, script)
            case Role.ARRAY:
                return values.array(declared, script)
            case Role.OUTPUT:
                return values.output(declared, script, roomy=any(map(function.doc.lower().count, _NEEDS_ROOM)))
        raise CannotCallSafely

    def _keep_result(self, function: ApiFunction, expression: str) -> Object:
        made, result = product(function), function.result
        name = self.script.name(made.name)
        self.script.do(f"{f'auto &&{name}' if self.script.cpp else result.declare(name)} = {expression};")
        if result.kind is not TypeKind.POINTER:
            return Object(made, f"&{name}")
        return Object(made, f"{name}.get()" if result.tag == "smart" else name)

    def _returns_new_memory(self, function: ApiFunction) -> bool:
        """Guess whether a function returns newly allocated memory, which the driver must free.

        The main clue is a writable result from arguments that are all const: it cannot point into any of them.
        """
        result, name = function.result, function.short_name
        pointers = [one.type for one in function.parameters if one.type.is_bytes or one.type.object.tag]
        changes_nothing = all(one.pointee.const for one in pointers) and not function.owner
        makes = name in naming.WRITES or name in naming.USES or name in naming.PARSES
        is_memory = result.is_bytes and not result.pointee.const and not result.name
        return (
            is_memory
            and changes_nothing
            and makes
            and (self.catalog.allocates(function) or bool(subject(function).tag))
        )

    def _deallocator(self, function: ApiFunction) -> str:
        for other in self.catalog.api.functions:
            takes_memory = [one.type.is_bytes for one in other.parameters] == [True] and not other.owner
            if takes_memory and "free" in other.short_name.lower() and other.include == function.include:
                return other.name
        return "free"


def _writing_order(slot: Slot) -> int:
    """Return a sort key for writing a call's arguments: a size after its buffer, and user data after its callbacks."""
    return 2 if slot.role is Role.USER_DATA else int(slot.measures is not None)
