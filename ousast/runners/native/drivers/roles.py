"""Decides what each parameter of a function is for, and which size belongs to which buffer."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiFunction, ApiParameter, TypeKind

_CPP_TEXT = re.compile(r"std::(string|string_view|vector<(std::)?(char|unsigned char|uint8_t)>)")
_CPP_STREAM = re.compile(r"std::([io])stream")
_FILLS_A_BUFFER = re.compile(r"(?i)write.*(to|buf|mem)|to_|read|get")
_NEEDS_TERMINATOR = re.compile(
    r"(?i)\b(must|should|has to) (also )?(be|end)[^.]{0,30}\b(nul+|zero|0)\b\W*(term|byte|char)"
    r"|\b(if|when) \w+ is (0|zero)[^.]{0,60}(strlen|terminated)"
)
_AFFIXES = re.compile(r"(?i)^(next|p)_|_?(buffer|buf|data|ptr|start)$")


class Role(Enum):
    BUFFER = auto()
    TERMINATED_BUFFER = auto()
    STRING = auto()
    CPP_TEXT = auto()
    PATH = auto()
    STREAM = auto()
    DESCRIPTOR = auto()
    READER = auto()
    SIZE = auto()
    END = auto()
    OUTPUT = auto()
    GUESSED_OUTPUT = auto()
    """An output buffer whose size the driver has to guess, as the function is not told the size or may ignore it."""
    SINK = auto()
    CALLBACK = auto()
    USER_DATA = auto()
    OUT = auto()
    OBJECT = auto()
    ARRAY = auto()
    SETTING = auto()
    NUMBER = auto()


INPUTS = frozenset(list(Role)[: list(Role).index(Role.SIZE)])


class Slot(NamedTuple):
    role: Role
    parameter: ApiParameter
    measures: int | None = None
    """If this parameter is a size or an end pointer, the index of the buffer parameter that it belongs to."""


def slots(function: ApiFunction) -> list[Slot] | None:
    """Return what each parameter is for, or None if a driver could not be sure to pass a valid value for one.

    The list stops at the first parameter with a default value that is not worth fuzzing.
    """
    sizes = pair_sizes(function.parameters)
    found: list[Slot] = []
    if any(_may_count_elements(function, at) for at in sizes):
        return None
    for at, parameter in enumerate(function.parameters):
        if at in sizes:
            role: Role | None = Role.END if parameter.type.is_bytes else Role.SIZE
        else:
            role = _measured_role(function, at, sizes) if at in sizes.values() else _lone_role(function, parameter)
        is_switch = parameter.type.kind in (TypeKind.BOOL, TypeKind.ENUM) or is_flags(parameter)
        says_little = role in (Role.NUMBER, Role.SETTING, Role.STRING) and not is_switch and bool(found)
        if parameter.optional and (not role or says_little):
            return found if all(slot.measures is None or slot.measures < at for slot in found) else None
        if not role:
            return None
        found.append(Slot(role, parameter, sizes.get(at)))
    return found


def is_flags(parameter: ApiParameter) -> bool:
    return parameter.type.kind is TypeKind.INTEGER and f"{parameter.name} {parameter.type.name}" in naming.FLAGS


def is_reader(callback: ApiParameter) -> bool:
    """Return whether a callback is meant to fill a buffer and return the number of bytes that it gave."""
    signature = callback.type.pointee
    buffers = [signature.parameters[at].type for at in pair_sizes(signature.parameters).values()]
    reads = re.search(r"(?i)read|input|fill|source", callback.name + callback.type.name + signature.name)
    counts = signature.inner and signature.inner.kind is TypeKind.INTEGER
    return bool(reads and counts and len(buffers) == 1 and not buffers[0].pointee.const)


def _may_count_elements(function: ApiFunction, position: int) -> bool:
    """Return whether the size parameter at `position` may count elements rather than bytes.

    It may if it is named like a count, and another parameter gives a format, a type or a width.
    """
    size = function.parameters[position]
    is_count = size.name in naming.COUNT and "byte" not in size.name.lower()
    kinds = (f"{one.name} {one.type.name}" for one in function.parameters if one.type.is_scalar and one is not size)
    return is_count and any(re.search(r"(?i)format|fmt|type|width|elem", kind) for kind in kinds)


def _measured_role(function: ApiFunction, position: int, sizes: dict[int, int]) -> Role:
    parameters, name = function.parameters, function.short_name
    pointer = parameters[position]
    size = next(parameters[at] for at, measured in sizes.items() if measured == position)
    if is_cursor(pointer) and name in naming.LOOKS_UP:
        return Role.OUT
    if is_cursor(pointer):
        return Role.BUFFER if pointer.type.pointee.pointee.const else Role.GUESSED_OUTPUT
    if not pointer.type.is_bytes:
        return Role.ARRAY
    others = [one for at, one in enumerate(parameters) if at != position and at not in sizes]
    if not pointer.type.pointee.const and pointer.name not in naming.INPUT:
        has_source = any(one.type.pointee.const and not one.type.is_callback for one in others)
        has_object = function.owner or any(one.type.object.tag for one in others)
        # Unlike the other verbs for output, `write` mostly means writing the buffer to the object.
        fills = (name in naming.WRITES and "write" not in name.lower()) or _FILLS_A_BUFFER.search(name)
        if pointer.name in naming.OUTPUT or has_source or (fills and has_object and not function.result.object.tag):
            return Role.OUTPUT if size.type.is_scalar else Role.GUESSED_OUTPUT
    # If the size might belong to an output instead, the function might read the text as a string.
    unmeasured = (one for at, one in enumerate(parameters) if at not in sizes and at not in sizes.values())
    in_doubt = any(one.type.is_text and not one.type.pointee.const for one in unmeasured)
    is_plainly_its_own = size.name in naming.INPUT or pointer.name.lower() in size.name.lower()
    terminated = (in_doubt and not is_plainly_its_own) or _NEEDS_TERMINATOR.search(function.doc)
    return Role.TERMINATED_BUFFER if pointer.type.is_text and terminated else Role.BUFFER


def _lone_role(function: ApiFunction, parameter: ApiParameter) -> Role | None:
    declared, name = parameter.type, parameter.name
    if declared.is_scalar:
        return Role.DESCRIPTOR if name in naming.DESCRIPTOR or name.endswith("FileHandle") else Role.NUMBER
    if declared.is_callback:
        return Role.READER if is_reader(parameter) else Role.CALLBACK
    if declared.is_bytes:
        return _bytes_role(function, parameter)
    if declared.object.tag:
        return _record_role(function, parameter)
    pointee = declared.pointee
    is_result = pointee.is_scalar or (pointee.kind is TypeKind.POINTER and name not in naming.INPUT and name != "argv")
    is_single = name in naming.LENGTH or name in naming.FLAGS or name in naming.OUTPUT or name.endswith("us")
    return Role.OUT if is_result and not pointee.const and (is_single or not name.endswith("s")) else None


def _record_role(function: ApiFunction, parameter: ApiParameter) -> Role | None:
    declared, name, verb = parameter.type, parameter.name, function.short_name
    record = declared.object
    if record.tag == "FILE":
        has_other_source = any(
            one.type.is_bytes or one.type.object.tag not in ("", "FILE") for one in function.parameters
        )
        reads = name in naming.INPUT or verb in naming.PARSES or verb in naming.INPUT
        writes = name in naming.OUTPUT or verb in naming.WRITES or verb in naming.USES
        return Role.SINK if name in naming.OUTPUT or (not reads and (writes or has_other_source)) else Role.STREAM
    if stream := _CPP_STREAM.fullmatch(record.tag):
        return Role.STREAM if stream[1] == "i" else Role.SINK
    if not record.tag.startswith("std::"):
        return Role.OBJECT
    if declared.kind is not TypeKind.RECORD and not record.const and not record.tag.endswith("stream"):
        return Role.OUT
    if _CPP_TEXT.fullmatch(record.tag):
        return Role.PATH if _is_path(function, name) else Role.CPP_TEXT
    return None


def _bytes_role(function: ApiFunction, parameter: ApiParameter) -> Role | None:
    declared, name = parameter.type, parameter.name
    others = [one.type for one in function.parameters if one is not parameter]
    takes_callback = any(one.is_callback for one in others)
    if declared.pointee.kind is TypeKind.VOID and (takes_callback or name in naming.USER_DATA):
        is_passed_through = takes_callback or any(one.object.tag for one in others)
        return Role.USER_DATA if is_passed_through or function.short_name in naming.MAKES else None
    writable = not declared.pointee.const
    has_source = any(one.pointee.const or one.object.tag for one in others)
    if writable and (name in naming.OUTPUT or (has_source and name.lower() in ("buf", "buffer"))):
        return Role.GUESSED_OUTPUT
    if not declared.is_text or name in naming.FORMAT or name in naming.END:
        return None
    if _is_path(function, name):
        return Role.PATH
    if writable and has_source and function.short_name not in naming.PARSES and name not in ("title", "prefix"):
        return Role.GUESSED_OUTPUT
    return Role.SETTING if name in naming.SETTING else Role.STRING


def _is_path(function: ApiFunction, name: str) -> bool:
    opens = re.search(r"(?i)file|open|load|read|save|write", function.short_name)
    return name in naming.PATH and bool(opens or "file" in name.lower())


def pair_sizes(parameters: Sequence[ApiParameter]) -> dict[int, int]:
    """Pair sizes with buffers: map the index of each size or end pointer in `parameters` to the index of its buffer."""
    pointers = [at for at, one in enumerate(parameters) if _is_buffer(one)]
    pairs = {at: at - 1 for at in pointers if at - 1 in pointers and _is_end(parameters[at], parameters[at - 1])}
    pointers = [at for at in pointers if at not in pairs and at not in pairs.values()]
    pointers += [at for at, one in enumerate(parameters[:-1]) if _is_array(one, parameters[at + 1])]
    sizes = [at for at, one in enumerate(parameters) if _may_be_size(one)]
    matches = [(-_match(parameters, size, pointer), size, pointer) for size in sizes for pointer in pointers]
    for misfit, size, pointer in sorted(matches):
        if misfit < 0 and size not in pairs and pointer not in pairs.values():
            pairs[size] = pointer
    return pairs


def is_cursor(parameter: ApiParameter) -> bool:
    """Return whether a parameter is the address of a pointer that the function moves along a buffer."""
    declared = parameter.type
    moves = "next" in parameter.name or (declared.pointee.pointee.const and parameter.name not in naming.OUTPUT)
    return declared.pointee.is_bytes and declared.kind is TypeKind.POINTER and parameter.name in naming.CURSOR and moves


def _is_buffer(parameter: ApiParameter) -> bool:
    is_user_data = parameter.type.pointee.kind is TypeKind.VOID and parameter.name in naming.USER_DATA
    return (parameter.type.is_bytes and not is_user_data) or is_cursor(parameter)


def _is_end(parameter: ApiParameter, before: ApiParameter) -> bool:
    return parameter.type.is_bytes and parameter.name in naming.END and before.name not in naming.END


def _is_array(pointer: ApiParameter, count: ApiParameter) -> bool:
    element, stem = pointer.type.pointee, pointer.name.lower().rstrip("s")
    names_it = pointer.name.endswith("s") or (len(stem) > 2 and stem in count.name.lower())
    counts = count.type.is_whole_number and count.name in naming.LENGTH and names_it
    return (
        counts
        and element.kind in (TypeKind.RECORD, TypeKind.INTEGER, TypeKind.FLOAT, TypeKind.POINTER)
        and not element.const
    )


def _may_be_size(parameter: ApiParameter) -> bool:
    declared, name = parameter.type, parameter.name
    if declared.pointee.kind is TypeKind.INTEGER:
        return name in naming.LENGTH
    is_size = name in naming.LENGTH or name in ("", "l", "s") or "size" in declared.name.lower()
    other_meanings = (naming.POSITION, naming.LIMIT, naming.FLAGS, naming.DIMENSION)
    return declared.is_whole_number and is_size and not any(name in meaning for meaning in other_meanings)


def _match(parameters: Sequence[ApiParameter], size_at: int, pointer_at: int) -> int:
    """Return a score for how likely one parameter is to be the size of another, a buffer.

    The score is higher if they are adjacent, share part of a name, or both look like input or both like output.
    """
    size, pointer = parameters[size_at], parameters[pointer_at]
    writable = not (pointer.type.pointee if is_cursor(pointer) else pointer.type).pointee.const
    stem = _AFFIXES.sub("", pointer.name).lower()
    named = len(stem) > 1 and stem in size.name.lower()
    follows = size_at - pointer_at == 1
    # A size that is passed by address is a result, unless it plainly goes with this buffer.
    if not size.type.is_scalar and not (named or (follows and (writable or is_cursor(pointer)))):
        return 0
    if not pointer.type.is_bytes and not is_cursor(pointer):
        return 20 if follows else 0
    score = {1: 3, -1: 2}.get(size_at - pointer_at, 1) + (8 if named else 0)
    if size.name in naming.OUTPUT:
        return score + (4 if writable else -8)
    if size.name in naming.INPUT or not writable:
        return score + (-8 if pointer.name in naming.OUTPUT else 3)
    return score
