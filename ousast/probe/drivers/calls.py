"""Writes one call into a driver, with all that its arguments need before it and after it."""

from collections.abc import Sequence
from dataclasses import replace

from ousast.probe.drivers import naming, values
from ousast.probe.drivers.api import Function, Kind, Parameter, Type
from ousast.probe.drivers.catalog import Catalog, product, subject
from ousast.probe.drivers.roles import INPUTS, Role, Slot
from ousast.probe.drivers.script import Object, Script, Unfair

_DEEPEST_CONSTRUCTION = 3
_ARRAY_LENGTH = 64
_USUAL_CAPACITY = 16384
_NEEDS_ROOM = ("at least", "enough", "must be large", "must be big", "minimum")


class Caller:
    def __init__(self, catalog: Catalog, alternative: int = 0) -> None:
        self.catalog = catalog
        self.script = Script(catalog.api.cpp)
        self.alternatives = 1
        """In how many ways the objects of the first call could be made. `alternative` picks one."""
        self._alternative = alternative
        self._depth = 0
        self._user_data = "NULL"

    def call(self, function: Function, *, fed: bool, on: Sequence[Object] = ()) -> tuple[str, list[Object]]:
        """The call as an expression, and the objects that it is given or fills. If `fed`, it gets the input."""
        script, slots = self.script, self.catalog.slots[function]
        given, objects = list(on), []
        callee = function.name
        if function.owner and not function.is_constructor:
            objects.append(given.pop(0) if given else self.obtain(function.owner, function))
            callee = objects[0].member(function.short_name)
        roles = [slot.role for slot in slots]
        view = self.view_of_input(function) if fed else None
        inputs = [at for at, role in enumerate(roles) if role in INPUTS] if fed and view is None else []
        main = min(inputs, key=lambda at: (roles[at] is Role.STRING, at), default=None)
        arguments: dict[int, str] = {}
        for at, slot in sorted(
            enumerate(slots), key=lambda item: (item[1].measures is not None, item[1].role is Role.USER_DATA)
        ):
            declared = slot.parameter.type
            if slot.role is Role.OBJECT:
                found = next(
                    (one for one in given if declared.object.tag in self.catalog.api.lineage(one.type.tag)),
                    None,
                )
                if found:
                    given.remove(found)
                elif at == view:
                    found = self._view(declared.object, function)
                else:
                    found = self.obtain(declared.object, function)
                    if found in objects and not declared.object.const:
                        raise Unfair  # One object as both arguments, or two of which one may take over the other.
                objects.append(found)
                arguments[at] = found.pointer if declared.kind is Kind.POINTER else found.value
            elif slot.role is Role.OUT:
                name = script.variable(declared.pointee.writable(), slot.parameter.name or "out")
                arguments[at] = f"&{name}" if declared.kind is Kind.POINTER else name
                if declared.pointee.kind is Kind.POINTER and declared.pointee.object.tag:
                    objects.append(Object(declared.pointee.object, name))
            elif slot.measures is not None:
                arguments[at] = self._size(slot, slots[slot.measures], arguments[slot.measures])
            elif slot.role in INPUTS and (
                at == main or (fed and slot.role not in (Role.STRING, Role.CPP_TEXT))
            ):
                arguments[at] = self._input(slot)
            else:
                arguments[at] = self._value(function, at, slot)
        script.called.append(function)
        return f"{callee}({', '.join(arguments[at] for at in range(len(slots)))})", objects

    def perform(
        self, function: Function, *, fed: bool, on: Sequence[Object] = (), checked: bool = True
    ) -> list[Object]:
        """Make the call. What follows runs only if it succeeded, and may use the objects returned, its product first."""
        script, made = self.script, product(function)
        expression, objects = self.call(function, fed=fed, on=on)
        if function.is_constructor:
            name = script.name(function.short_name)
            script.do(f"{made.name} {name}{expression.removeprefix(function.name).removeprefix('()')};")
            return [Object(made, f"&{name}"), *objects]
        if made.tag and function.result.object.tag == made.tag:
            name = script.name(made.name)
            script.do(f"{'auto && ' + name if script.cpp else function.result.declare(name)} = {expression};")
            pointer = {"smart": f"{name}.get()"}.get(function.result.tag, name)
            objects.insert(0, Object(made, pointer if function.result.kind is Kind.POINTER else f"&{name}"))
        elif checked and (success := self.catalog.usage.success(function, expression, self.catalog.api)):
            script.only_if(success)
        else:
            script.do(f"(void){expression};")
        objects.sort(key=lambda one: one in script.objects or one in on)
        for position, one in enumerate(objects):
            if one not in script.objects and one not in on:
                if not one.pointer.startswith("&"):
                    script.only_if(one.pointer)
                if position == 0 and self._is_owned(one, function):
                    self._release(one, function)
        return objects

    def view_of_input(self, function: Function) -> int | None:
        """The position of a record through which the function takes its input, if it has no other way."""
        slots = self.catalog.slots[function]
        if self.catalog.roles(function) & INPUTS:
            return None
        tags = [slot.parameter.type.object.tag for slot in slots]
        for at, slot in enumerate(slots):
            declared = slot.parameter.type.object
            buffers, record = self.catalog.buffers(declared), self.catalog.record(declared)
            if (
                slot.role is not Role.OBJECT
                or not buffers
                or not record
                or slot.parameter.name in naming.OUTPUT
            ):
                continue
            is_stream = len(buffers) == 2 and record.fields[buffers[1][0]].name in naming.OUTPUT
            is_plain = sum(not one.type.is_scalar for one in record.fields) == 1
            is_read = declared.const or tags.count(declared.tag) > 1 or function.name in naming.PARSES
            if (is_stream and function.short_name not in naming.MAKES) or (is_plain and is_read):
                return at
        return None

    def _input(self, slot: Slot) -> str:
        script, declared = self.script, slot.parameter.type
        text = "std::string((const char *)ousast.data, ousast.size)"
        if slot.role is Role.READER:
            return values.callback(slot.parameter, script)
        if slot.role is Role.CPP_TEXT:
            name, element = script.name("text"), "char" if "string" in declared.object.tag else "uint8_t"
            script.do(f"const {element} *{name} = (const {element} *)ousast_buffer();")
            size = "ousast.size" if element == "char" else f"{name} + ousast.size"
            script.do(f"{declared.object.tag} {name}_object({name}, {size});")
            return {Kind.POINTER: f"&{name}_object"}.get(declared.kind, f"{name}_object")
        if declared.object.tag == "std::istream":
            script.do(f"std::istringstream {(name := script.name('stream'))}({text});")
            return f"&{name}" if declared.kind is Kind.POINTER else name
        if slot.role is Role.PATH and declared.object.tag:
            return "std::string(ousast_path())"
        helper = {Role.TERMINATED_BUFFER: "terminated(ousast.data, ousast.size)"}.get(
            slot.role, f"{slot.role.name.lower()}()"
        )
        name = script.variable(declared.writable(), slot.role.name.lower(), f"ousast_{helper}")
        if slot.role is Role.STREAM:
            script.defer(f"fclose({name});")
        return name

    def _size(self, slot: Slot, measured: Slot, pointer: str) -> str:
        declared = slot.parameter.type
        if slot.role is Role.END:
            if measured.role not in INPUTS:
                raise Unfair
            return f"({declared.declare()})((const char *){pointer} + ousast.size)"
        sizes = {
            Role.OUTPUT: f"{pointer}_size",
            Role.GUESSED_OUTPUT: "OUSAST_GUESSED_SIZE",
            Role.ARRAY: str(_ARRAY_LENGTH),
        }
        size = sizes.get(measured.role, "ousast.size")
        number = declared if declared.is_scalar else declared.pointee
        if any(narrow in number.tag for narrow in ("char", "short", "16")):
            self.script.only_if(f"(size_t)({number.declare()}){size} == {size}")
        if declared.is_scalar:
            return size
        name = self.script.variable(number.writable(), slot.parameter.name, size)
        return f"&{name}" if declared.kind is Kind.POINTER else name

    def _value(self, function: Function, at: int, slot: Slot) -> str:
        script, api, parameter = self.script, self.catalog.api, slot.parameter
        declared = parameter.type.writable()
        examples = self.catalog.usage.example_values(function, at, api)
        match slot.role:
            case Role.NUMBER:
                return f"({declared.declare()}){values.number(parameter, function, examples, api, script)}"
            case Role.SETTING | Role.STRING:
                return f"({declared.declare()}){values.setting(parameter, examples, writable=not declared.pointee.const)}"
            case Role.CPP_TEXT if declared.kind is not Kind.POINTER:
                return f"{declared.object.tag}()"
            case Role.CALLBACK:
                return values.callback(parameter, script)
            case Role.USER_DATA:
                return self._user_data
            case Role.SINK if declared.object.tag == "FILE":
                return "ousast_sink()"
            case Role.SINK:
                script.do(f"std::ostringstream {(name := script.name('sink'))};")
                return f"&{name}" if declared.kind is Kind.POINTER else name
            case Role.GUESSED_OUTPUT:
                return script.variable(declared, "output", "ousast_guessed_output()")
            case Role.ARRAY:
                size = f"{_ARRAY_LENGTH} * sizeof({declared.pointee.declare()})"
                return script.variable(declared, parameter.name, f"memset(ousast_block({size}), 0, {size})")
            case Role.OUTPUT:
                return self._output(
                    declared, roomy=any(words in function.doc.lower() for words in _NEEDS_ROOM)
                )
        raise Unfair

    def _output(self, declared: Type, *, roomy: bool) -> str:
        """A buffer, with its size in a variable of the same name that ends in `_size`."""
        name, small = self.script.name("output"), self.script.choice(256)
        self.script.do(
            f"size_t {name}_size = {_USUAL_CAPACITY if roomy else f'{small} ? {small} : {_USUAL_CAPACITY}'};"
        )
        self.script.do(f"{declared.declare(name)} = ({declared.declare()})ousast_block({name}_size);")
        return name

    def obtain(self, declared: Type, purpose: Function) -> Object:
        """An object that is ready for use: the one at hand, a constructed one, or a plain record."""
        script = self.script
        for known in script.objects:
            if known.type.tag == declared.tag:
                return known
        if self._depth == _DEEPEST_CONSTRUCTION:
            raise Unfair
        record = self.catalog.record(declared)
        # A record that the library hands out has invariants of which we know nothing.
        is_plain = record and not record.declares_constructor and not record.abstract
        is_plain = is_plain and (record and record.is_class or not self.catalog.is_handed_out(declared))
        ways: list[Function | None] = [*self.catalog.constructors(declared, purpose)]
        needs_setting_up = any(
            way and subject(way).tag == declared.tag and way.short_name in naming.MAKES for way in ways
        )
        if is_plain and not needs_setting_up:
            ways.append(None)
        if not self._depth and not script.called:
            self.alternatives = len(ways)
            ways = ways[self._alternative :]
        self._depth += 1
        try:
            for way in ways:
                with script.attempt():
                    made = self._construct(declared, way) if way else self._plain(declared)
                    script.objects.append(made)
                    return made
        finally:
            self._depth -= 1
        raise Unfair

    def _construct(self, declared: Type, constructor: Function) -> Object:
        if product(constructor).tag == declared.tag:
            if subject(constructor).tag == declared.tag:
                raise Unfair
            return self.perform(constructor, fed=False)[0]
        made = Object(declared, "&" + self.script.variable(declared.writable(), declared.name))
        *_, last = self.perform(constructor, fed=False, on=[made], checked=False)
        if last != made and constructor.short_name not in naming.MAKES:
            self._user_data = last.pointer  # It filled a table of callbacks, and the state that they expect.
        self._release(made, constructor)
        return made

    def _plain(self, declared: Type) -> Object:
        script, record = self.script, self.catalog.record(declared)
        assert record
        if any(one.type.is_callback and one.name in naming.MANAGES_MEMORY for one in record.fields):
            raise Unfair
        made = Object(declared, "&" + script.variable(declared.writable(), declared.name))
        for one in record.fields:
            with script.attempt():
                if one.type.is_callback:
                    script.do(f"{made.member(one.name)} = {values.callback(one, script)};")
                elif values.is_flags(one) and declared.const:
                    script.do(f"{made.member(one.name)} = {values.flags(self.catalog.api, script)};")
        return made

    def _view(self, declared: Type, purpose: Function) -> Object:
        script, record, buffers = self.script, self.catalog.record(declared), self.catalog.buffers(declared)
        assert record
        if buffers[1:]:
            made = self.obtain(declared, purpose)
        else:
            made = Object(declared, "&" + script.variable(declared.writable(), "view"))
            script.objects.append(made._replace(type=replace(declared, tag="view")))
        for number, (pointer, size) in enumerate(buffers):
            field: Parameter = record.fields[pointer]
            name = self._output(field.type, roomy=False) if number else self._input(Slot(Role.BUFFER, field))
            script.do(f"{made.member(field.name)} = {name};")
            script.do(
                f"{made.member(record.fields[size].name)} = {f'{name}_size' if number else 'ousast.size'};"
            )
        return made

    def _is_owned(self, made: Object, function: Function) -> bool:
        """Whether the driver must release what a call gave it. A part of another object is only borrowed."""
        if made.type.const or product(function).tag != made.type.tag or function.result.tag == "smart":
            return False
        name = function.short_name
        if subject(function).tag == made.type.tag:
            return (
                bool({"dup", "duplicate", "clone", "copy"} & set(naming.words(name))) and not function.owner
            )
        return not subject(function).tag or (
            not function.owner and (name in naming.MAKES or name in naming.PARSES)
        )

    def _release(self, made: Object, maker: Function) -> None:
        destructor = self.catalog.destructor(made.type, maker, on_heap=not made.pointer.startswith("&"))
        if not destructor:
            return
        first, *others = destructor.parameters
        own = made.pointer if first.type.kind is Kind.POINTER else made.value
        if first.type.pointee.kind is Kind.POINTER:
            own = f"&{made.pointer}"
        outs = ["&" + self.script.variable(one.type.pointee, one.name or "out") for one in others]
        self.script.defer(f"{destructor.name}({', '.join([own, *outs])});")
        self.script.called.append(destructor)
        self.script.destructors.append(destructor.symbol)
