"""Writes the lines of a driver that create and release the library's objects, such as a parser's context."""

from collections.abc import Callable

from ousast.runners.native.drivers import naming, values
from ousast.runners.native.drivers.api import ApiFunction, Type, TypeKind
from ousast.runners.native.drivers.catalog import ApiCatalog, product, subject
from ousast.runners.native.drivers.roles import Role, Slot, is_flags
from ousast.runners.native.drivers.script import CannotCallSafely, Object, Script

_DEEPEST_CONSTRUCTION = 3

Construct = Callable[[ApiFunction, list[Object]], list[Object]]


class ObjectMaker:
    def __init__(self, catalog: ApiCatalog, script: Script, construct: Construct, alternative: int) -> None:
        self._catalog = catalog
        self._script = script
        self._construct = construct
        self._alternative = alternative
        self._under_way: list[str] = []
        self.alternatives = 1
        """How many ways were found to create the driver's objects.

        The constructor's `alternative` says which to use.
        """
        self.user_data = "NULL"
        """The C expression for the user-data argument that goes with callbacks which the library itself supplied."""
        self.zeroed: list[Object] = []

    def obtain(self, declared: Type, purpose: ApiFunction) -> Object:
        """Return an object of this type for the driver to pass to the function `purpose`.

        An object that the driver already has is reused. Otherwise code is written to construct one, or to zero a
        struct.
        """
        script = self._script
        if known := next((one for one in script.objects if one.type.tag == declared.tag), None):
            return known
        if declared.tag in self._under_way or len(self._under_way) == _DEEPEST_CONSTRUCTION:
            raise CannotCallSafely
        ways = self._ways(declared, purpose)
        if not self._under_way:
            self.alternatives = max(self.alternatives, len(ways))
            ways = ways[self._alternative :] or ways
        self._under_way.append(declared.tag)
        try:
            for way in ways:
                with script.attempt():
                    made = self._made_by(way, declared, purpose) if way else self._zeroed(declared, purpose)
                    script.objects.append(made)
                    return made
        finally:
            self._under_way.pop()
        raise CannotCallSafely

    def view(self, declared: Type, purpose: ApiFunction) -> Object:
        """Write code that points a struct's buffer field at the fuzzer's input, and return that struct.

        Any further buffer fields, as in a compression stream, are pointed at space for output.
        """
        script, record, pairs = self._script, self._catalog.record(declared), self._catalog.buffers(declared)
        assert record
        made = self.obtain(declared, purpose) if pairs[1:] else self._local(declared)
        (data, size), *outputs = ((record.fields[pointer], record.fields[size]) for pointer, size in pairs)
        script.do(f"{made.member(data.name)} = {values.the_input(Slot(Role.BUFFER, data), script)};")
        script.do(f"{made.member(size.name)} = ousast.size;")
        for data, size in outputs:
            room = values.output(data.type, script)
            script.do(f"{made.member(data.name)} = {room};")
            script.do(f"{made.member(size.name)} = {room}_size;")
        return made

    def release_later(self, made: Object, maker: ApiFunction) -> None:
        destructor = self._catalog.destructor(made.type, maker, on_heap=not made.is_local)
        if not destructor:
            return
        first, *others = destructor.parameters
        own = made.pointer if first.type.kind is TypeKind.POINTER else made.value
        if first.type.pointee.kind is TypeKind.POINTER:
            if made.is_local:
                return
            own = f"&{own}"
        outs = ["&" + self._script.variable(one.type.pointee, one.name or "out") for one in others]
        self._script.defer(f"{destructor.name}({', '.join([own, *outs])});")
        self._script.called.append(destructor)
        self._script.destructors.append(destructor.symbol)

    def _ways(self, declared: Type, purpose: ApiFunction) -> list[ApiFunction | None]:
        """Return the ways to make an object, the best first. Each is a constructor, or None for zeroing a struct."""
        constructors = self._catalog.constructors(declared, purpose)
        if not self._catalog.can_be_zeroed(declared, purpose):
            return [*constructors]
        is_a_step = purpose.short_name in naming.PULLS and bool(self._script.called)
        will_be_overwritten = is_a_step and not self._script.cpp and not declared.const
        return [None, *constructors] if will_be_overwritten else [*constructors, None]

    def _local(self, declared: Type) -> Object:
        return Object(declared, "&" + self._script.variable(declared.writable(), declared.name))

    def _made_by(self, constructor: ApiFunction, declared: Type, purpose: ApiFunction) -> Object:
        if product(constructor).tag == declared.tag:
            if subject(constructor).tag == declared.tag:
                raise CannotCallSafely
            made = self._construct(constructor, [])[0]
            if starter := self._catalog.starter(declared, constructor, purpose):
                self._construct(starter, [made])
            return made
        made = self._local(declared)
        *_, last = self._construct(constructor, [made])
        if constructor.short_name not in naming.MAKES:
            self.user_data = last.pointer if last != made else "NULL"
        elif self._catalog.is_table_of_callbacks(declared) and declared.const:
            self._fill(made, constructor)
        self.release_later(made, constructor)
        return made

    def _zeroed(self, declared: Type, purpose: ApiFunction) -> Object:
        if self._catalog.is_allocator(declared):
            raise CannotCallSafely
        made = self._local(declared)
        if len(self._under_way) == 1:
            self._fill(made, purpose)
            self.zeroed.append(made)
        return made

    def _fill(self, made: Object, purpose: ApiFunction) -> None:
        script, record = self._script, self._catalog.record(made.type)
        for field in record.fields if record and not record.is_class else ():
            with script.attempt():
                if field.type.is_callback:
                    script.do(f"{made.member(field.name)} = {values.callback(field, script)};")
                elif is_flags(field) and made.type.const:
                    script.do(f"{made.member(field.name)} = {values.flags(purpose, script)};")


def is_owned(made: Object, function: ApiFunction) -> bool:
    """Return whether the driver must release an object that a call gave it. It must not if another object owns it."""
    name, context = function.short_name, subject(function)
    if made.type.const or product(function).tag != made.type.tag or function.result.tag == "smart":
        return False
    if context.tag == made.type.tag:
        return name in naming.COPIES and not function.owner and name not in naming.CHANGES
    if not context.tag:
        return name not in naming.LOOKS_UP
    return not function.owner and (name in naming.MAKES or name in naming.PARSES)
