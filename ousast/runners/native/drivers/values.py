"""Writes the C code for a driver's plain arguments: numbers, option strings, callbacks, and buffers with sizes."""

import re
from collections.abc import Sequence

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import IMPLICIT, VOID, ApiFunction, ApiParameter, LibraryApi, Type, TypeKind
from ousast.runners.native.drivers.roles import INPUTS, Role, Slot, is_flags, is_reader, pair_sizes
from ousast.runners.native.drivers.script import CannotCallSafely, Script

_MOST_CHOICES = 16
_MOST_EXAMPLES = 4
_IS_NO_VALUE = re.compile(r"(?i)(count|max|last|end|num|sentinel|invalid|unknown)\w{0,6}$")
_NUMERIC = re.compile(r"[( ]*(\(\w+\))?\d[\w<() ]*")
_BY_MEANING = (
    (naming.KEEPS_A_COPY, "1"),
    (naming.POSITION, "0"),
    (naming.LIMIT, "32"),
    (naming.DIMENSION, "16"),
    (naming.SIZE_HINT, "64"),
)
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


def number(
    parameter: ApiParameter, function: ApiFunction, examples: Sequence[str], api: LibraryApi, script: Script
) -> str:
    declared, name = parameter.type, parameter.name
    numbers = [value for value in examples if value != "NULL" and not value.startswith('"')][:_MOST_EXAMPLES]
    if name in naming.LAST_PIECE:
        return "0" if script.more_to_come else "1"
    if declared.kind is TypeKind.ENUM:
        members = api.enums.get(declared.tag, [])
        return _one_of(list(filter(_is_safe_value, members)) or members[:1] or ["0"], script)
    if fixed := next((value for meaning, value in _BY_MEANING if name in meaning), None):
        return fixed
    if declared.kind is TypeKind.BOOL or "bool" in declared.name.lower():
        return "0" if name in naming.DANGEROUS_FLAG or "term" in name.lower() else script.choice(2)
    if is_flags(parameter):
        return flags(function, script)
    if name in naming.LENGTH:
        # Outside a constructor, a length belongs to a buffer that was not recognised.
        takes_data = any(one.type.is_bytes and one.type.pointee.const for one in function.parameters)
        if takes_data or not (function.short_name in naming.MAKES or function.is_constructor):
            raise CannotCallSafely
        return "65536" if "stack" in name.lower() else "64"
    return _one_of(_named_for(name, function) or numbers or ["1"], script)


def _named_for(name: str, function: ApiFunction) -> list[str]:
    """Return the constants that are named after a parameter, as `IMAGE_FMT_RGB` is after `fmt`."""
    middle = re.compile(rf"(?i)(^|_){re.escape(name)}_\w")
    found = [one for one, value in function.constants.items() if value == IMPLICIT or _NUMERIC.fullmatch(value)]
    found = [one for one in found if middle.search(one) and _is_safe_value(one)]
    return found if len(found) > 1 and len(name) > 2 else []


def _is_safe_value(constant: str) -> bool:
    return constant not in naming.DANGEROUS_FLAG and not _IS_NO_VALUE.search(constant)


def flags(function: ApiFunction, script: Script) -> str:
    """Return a C expression for flags that the fuzzer picks.

    It masks out flags whose names suggest that they turn off checks, or change who owns memory.
    """
    numeric = (name for name, value in function.constants.items() if _NUMERIC.fullmatch(value))
    dangerous = [name for name in numeric if name in naming.DANGEROUS_FLAG]
    return f"({script.flags()} & ~({' | '.join(dangerous)}))" if dangerous else script.flags()


def setting(parameter: ApiParameter, examples: Sequence[str]) -> str:
    usual = '"UTF-8"' if re.search("(?i)encoding|charset", parameter.name) else '"a"'
    text = next((value for value in examples if value.startswith('"') or value == "NULL"), usual)
    if parameter.name == "mode":
        text = '"rb"'
    if parameter.type.pointee.const or text == "NULL":
        return text
    return f"ousast_terminated((const uint8_t *){text}, sizeof {text} - 1)"


def callback(parameter: ApiParameter, script: Script) -> str:
    """Add a stub C function to the driver for a callback parameter, and return its name.

    If the library reads through the callback, the stub supplies the fuzzer's input. Otherwise it just accepts the call.
    """
    signature = parameter.type.pointee
    result = signature.inner or VOID
    arguments = [ApiParameter(f"argument_{at}", one.type) for at, one in enumerate(signature.parameters)]
    pairs = [(arguments[at], arguments[size]) for size, at in pair_sizes(signature.parameters).items()]
    pairs = [(data, size) for data, size in pairs if data.type.is_bytes and size.type.is_scalar]
    # A callback that is expected to allocate, or to fill in results, cannot be faked by ignoring it.
    must_fill = any(map(_is_result, arguments[1:])) and result is not VOID
    is_fakeable = result.is_scalar or result.kind is TypeKind.VOID
    is_known = all(one.type.kind is not TypeKind.UNKNOWN for one in arguments)
    if must_fill or parameter.name in naming.MANAGES_MEMORY or not is_fakeable or not is_known:
        raise CannotCallSafely
    body = []
    if is_reader(parameter) and pairs:
        body.append(f"return ousast_feed({pairs[0][0].name}, {pairs[0][1].name});")
    else:
        is_sure = sum(one.type.is_text for one in arguments) <= 1
        body += [f"ousast_touch({data.name}, {size.name});" for data, size in pairs if is_sure]
        if pairs and result.is_whole_number and f"{parameter.name} {parameter.type.name}" in naming.WRITES:
            body.append(f"return {pairs[0][1].name};")
        elif result.kind is not TypeKind.VOID:
            # Some libraries continue when a callback returns 0, and others when it returns 1.
            body.append(f"return ({result.declare()})ousast_choice(7, 2);")
    name = script.name(f"on_{parameter.name}")
    listed = ", ".join(one.type.declare(one.name) for one in arguments) or "void"
    script.stubs += [f"static {result.declare(f'{name}({listed})')} {{", *body, "}"]
    return name


def _one_of(values: Sequence[str], script: Script) -> str:
    if len(values) == 1:
        return values[0]
    table, values = script.name("choices"), values[:_MOST_CHOICES]
    script.do(f"const __typeof__({values[0]}) {table}[] = {{{', '.join(values)}}};")
    return f"{table}[{script.choice(len(values))}]"


def _is_result(parameter: ApiParameter) -> bool:
    pointee = parameter.type.pointee
    is_list_of_strings = pointee.pointee.const
    fillable = pointee.kind not in (TypeKind.UNKNOWN, TypeKind.FUNCTION) and not parameter.type.is_bytes
    return fillable and not pointee.const and not is_list_of_strings


def the_input(slot: Slot, script: Script) -> str:
    declared = slot.parameter.type
    if slot.role is Role.READER:
        return callback(slot.parameter, script)
    if declared.object.tag.startswith("std::"):
        return _as_cpp_object(slot, script)
    if declared.pointee.kind is TypeKind.POINTER:
        return "&" + script.variable(declared.pointee.writable(), "cursor", _SOURCES[slot.role])
    name = script.variable(declared.writable(), slot.role.name, _SOURCES[slot.role])
    if slot.role is Role.STREAM:
        script.defer(f"fclose({name});")
    return name


def output(declared: Type, script: Script, *, roomy: bool = False) -> str:
    """Declare an output buffer and return its name. Its size is in a variable of that name plus `_size`."""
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
