"""Arguments that carry the input in or take output, and the sizes that go with them."""

from ousast.runners.native.drivers import values
from ousast.runners.native.drivers.api import Type, TypeKind
from ousast.runners.native.drivers.roles import INPUTS, Role, Slot
from ousast.runners.native.drivers.script import CannotCallSafely, Script

_ARRAY_LENGTH = 64
_USUAL_CAPACITY = 16384
_SOURCES = {
    Role.BUFFER: "ousast_buffer()",
    Role.TERMINATED_BUFFER: "ousast_terminated(ousast.data, ousast.size)",
    Role.STRING: "ousast_string()",
    Role.PATH: "ousast_path()",
    Role.STREAM: "ousast_stream()",
    Role.DESCRIPTOR: "ousast_descriptor()",
}


def the_input(slot: Slot, script: Script) -> str:
    declared = slot.parameter.type
    if slot.role is Role.READER:
        return values.callback(slot.parameter, script)
    if declared.object.tag.startswith("std::"):
        return _as_cpp_object(slot, script)
    if declared.pointee.kind is TypeKind.POINTER:
        return "&" + script.variable(declared.pointee.writable(), "cursor", _SOURCES[slot.role])
    name = script.variable(declared.writable(), slot.role.name, _SOURCES[slot.role])
    if slot.role is Role.STREAM:
        script.defer(f"fclose({name});")
    return name


def output(declared: Type, script: Script, *, roomy: bool = False) -> str:
    """A buffer, with its size in a variable of the same name that ends in `_size`."""
    name, small = script.name("output"), script.choice(256)
    script.do(f"size_t {name}_size = {_USUAL_CAPACITY if roomy else f'{small} ? {small} : {_USUAL_CAPACITY}'};")
    script.do(f"{declared.declare(name)} = ({declared.declare()})ousast_block({name}_size);")
    return name


def guessed_output(declared: Type, script: Script) -> str:
    if declared.pointee.kind is TypeKind.POINTER:
        return "&" + guessed_output(declared.pointee, script)
    return script.variable(declared, "output", "ousast_guessed_output()")


def array(declared: Type, script: Script) -> str:
    size = f"{_ARRAY_LENGTH} * sizeof({declared.pointee.declare()})"
    return script.variable(declared, "array", f"memset(ousast_block({size}), 0, {size})")


def sink(declared: Type, script: Script) -> str:
    if declared.object.tag == "FILE":
        return "ousast_sink()"
    name = script.name("sink")
    script.do(f"std::ostringstream {name};")
    return passed_as(declared, name)


def size_of(slot: Slot, measured: Role, pointer: str, script: Script) -> str:
    declared = slot.parameter.type
    if slot.role is Role.END:
        if measured not in INPUTS:
            raise CannotCallSafely
        return f"({declared.declare()})((const char *){pointer.removeprefix('&')} + ousast.size)"
    sizes = {Role.OUTPUT: f"{pointer}_size", Role.GUESSED_OUTPUT: "OUSAST_GUESSED_SIZE", Role.ARRAY: _ARRAY_LENGTH}
    size = str(sizes.get(measured, "ousast.size"))
    number = declared if declared.is_scalar else declared.pointee
    if any(narrow in number.tag for narrow in ("char", "short", "16")):
        script.only_if(f"(size_t)({number.declare()}){size} == {size}")
    if declared.is_scalar:
        return f"({number.declare()}){size}" if script.cpp else size
    return passed_as(declared, script.variable(number.writable(), "size", size))


def passed_as(declared: Type, variable: str) -> str:
    return f"&{variable}" if declared.kind is TypeKind.POINTER else variable


def _as_cpp_object(slot: Slot, script: Script) -> str:
    declared = slot.parameter.type
    kind, name = declared.object.name, script.name("input")
    if slot.role is Role.PATH:
        script.do(f"{kind} {name}(ousast_path());")
    elif slot.role is Role.STREAM:
        script.do(f"std::istringstream {name}(std::string((const char *)ousast.data, ousast.size));")
    elif "vector" in declared.object.tag:
        script.do(f"{kind} {name}(ousast.data, ousast.data + ousast.size);")
    else:
        script.do(f"{kind} {name}((const char *)ousast_buffer(), ousast.size);")
    return passed_as(declared, name)
