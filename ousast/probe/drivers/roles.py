"""What each parameter of a function is for."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ousast.probe.drivers import naming
from ousast.probe.drivers.api import Function, Kind, Parameter, Type

_TEXT_TYPES = re.compile(r"std::(string|string_view|vector<(std::)?(char|unsigned char|uint8_t)>)")
_NEEDS_TERMINATOR = re.compile(
    r"(?i)\b(must|should|has to) (also )?(be|end)[^.]{0,30}\b(nul+|zero|0)\b\W*(term|byte|char)"
)


class Role(Enum):
    BUFFER = auto()
    TERMINATED_BUFFER = auto()
    STRING = auto()
    CPP_TEXT = auto()
    PATH = auto()
    STREAM = auto()
    DESCRIPTOR = auto()
    READER = auto()
    LENGTH = auto()
    END = auto()
    OUTPUT = auto()
    GUESSED_OUTPUT = auto()
    CAPACITY = auto()
    SINK = auto()
    CALLBACK = auto()
    USER_DATA = auto()
    OUT = auto()
    OBJECT = auto()
    ARRAY = auto()
    SETTING = auto()
    NUMBER = auto()


INPUTS = frozenset(list(Role)[: list(Role).index(Role.LENGTH)])


class Slot(NamedTuple):
    role: Role
    parameter: Parameter
    measures: int | None = None
    """For a length, an end or a capacity: the position of its pointer."""


def slots(function: Function) -> list[Slot] | None:
    """None if some parameter cannot be given a value that is surely fair."""
    parameters = function.parameters
    sizes = pair_sizes(parameters)
    roles = {position: _pointer_role(function, position, sizes) for position in sizes.values()}
    found = []
    for position, parameter in enumerate(parameters):
        if position in sizes:
            measured = roles[sizes[position]]
            role = (
                Role.CAPACITY if measured in (Role.OUTPUT, Role.GUESSED_OUTPUT, Role.ARRAY) else Role.LENGTH
            )
            found.append(Slot(Role.END if parameter.type.is_bytes else role, parameter, sizes[position]))
        elif role_of_its_own := roles.get(position) or _lone_role(function, parameter):
            if parameter.optional and role_of_its_own in (Role.NUMBER, Role.SETTING, Role.STRING) and found:
                break
            found.append(Slot(role_of_its_own, parameter))
        elif parameter.optional:
            break
        else:
            return None
    return found


def pair_sizes(parameters: Sequence[Parameter]) -> dict[int, int]:
    """For each parameter that measures a pointer, that pointer; both by position."""
    pairs: dict[int, int] = {}
    pointers = [at for at, one in enumerate(parameters) if one.type.is_bytes and not _is_user_data(one)]
    for at in pointers:
        if at - 1 in pointers and at - 1 not in pairs and parameters[at].name in naming.END:
            pairs[at] = at - 1
    pointers = [at for at in pointers if at not in pairs and at not in pairs.values()]
    pointers += [at for at, one in enumerate(parameters[:-1]) if _is_array(one, parameters[at + 1])]
    sizes = [at for at, one in enumerate(parameters) if _may_be_size(one)]
    matches = [
        (_match(parameters, size, pointer), -size, size, pointer) for size in sizes for pointer in pointers
    ]
    for score, _, size, pointer in sorted(matches, reverse=True):
        if score > 0 and size not in pairs and pointer not in pairs.values():
            pairs[size] = pointer
    return pairs


def is_reader(callback: Type, name: str) -> bool:
    """A callback that is to fill a buffer and say how much it gave."""
    signature = callback.pointee
    buffers = [signature.parameters[at].type for at in pair_sizes(signature.parameters).values()]
    reads = re.search(r"(?i)read|input|fill|source", name + callback.name)
    counts = signature.inner and signature.inner.kind is Kind.INTEGER
    return bool(reads and counts and len(buffers) == 1 and not buffers[0].pointee.const)


def _is_user_data(parameter: Parameter) -> bool:
    return parameter.type.pointee.kind is Kind.VOID and parameter.name in naming.USER_DATA


def _is_array(pointer: Parameter, count: Parameter) -> bool:
    element = pointer.type.pointee
    stem = pointer.name.lower().rstrip("s")
    counts = (
        count.type.is_whole_number
        and count.name in naming.LENGTH
        and len(stem) > 2
        and stem in count.name.lower()
    )
    return counts and element.kind in (Kind.RECORD, Kind.INTEGER, Kind.FLOAT) and not element.const


def _may_be_size(parameter: Parameter) -> bool:
    if parameter.type.pointee.is_whole_number and not parameter.type.is_bytes:
        return parameter.name in naming.LENGTH
    unnamed = len(parameter.name) < 2 or "size" in parameter.type.name.lower()
    is_size = parameter.name in naming.LENGTH or unnamed
    other_meaning = (naming.POSITION, naming.LIMIT, naming.FLAGS)
    return (
        parameter.type.is_whole_number and is_size and not any(parameter.name in one for one in other_meaning)
    )


def _match(parameters: Sequence[Parameter], size_at: int, pointer_at: int) -> int:
    size, pointer = parameters[size_at], parameters[pointer_at]
    writable = not pointer.type.pointee.const
    stem = re.sub(r"(?i)^(next|p)_|_?(buffer|buf|data|ptr|start)$", "", pointer.name).lower()
    named = len(stem) > 1 and stem in size.name.lower()
    score = {1: 3, -1: 2}.get(size_at - pointer_at, 1) + 8 * named
    if size.name in naming.OUTPUT:
        score += 4 if writable else -8
    elif size.name in naming.INPUT or not writable:
        score += 3 if pointer.name not in naming.OUTPUT else -8
    # A pointer to a size is a result, unless it stands right after its buffer.
    if (
        size.type.kind is not Kind.INTEGER
        and not size.type.is_scalar
        and not (size_at - pointer_at == 1 and (writable or named))
    ):
        return 0
    return score


def _pointer_role(function: Function, position: int, sizes: dict[int, int]) -> Role:
    parameters = function.parameters
    pointer = parameters[position]
    size = next(parameters[at] for at, measured in sizes.items() if measured == position)
    if not pointer.type.is_bytes:
        return Role.ARRAY
    others = [one for at, one in enumerate(parameters) if at != position and at not in sizes]
    if not pointer.type.pointee.const:
        other_source = any(one.type.pointee.const and not one.type.is_callback for one in others)
        fills = function.name in naming.WRITES or (
            re.search("(?i)read|get", function.name) and not function.result.object.tag
        )
        has_object = function.owner or any(one.type.object.tag for one in others)
        if pointer.name not in naming.INPUT and (
            pointer.name in naming.OUTPUT or other_source or (fills and has_object)
        ):
            # A size that is passed by address may be only a result.
            return Role.OUTPUT if size.type.is_scalar else Role.GUESSED_OUTPUT
    # If the length might be that of an output instead, the text may be taken for a string.
    unmeasured = [
        one for at, one in enumerate(parameters) if one.type.is_text and at not in {*sizes, *sizes.values()}
    ]
    in_doubt = any(not one.type.pointee.const for one in unmeasured) and size.name not in naming.INPUT
    terminated = pointer.type.is_text and (in_doubt or _NEEDS_TERMINATOR.search(function.doc))
    return Role.TERMINATED_BUFFER if terminated else Role.BUFFER


def _lone_role(function: Function, parameter: Parameter) -> Role | None:
    declared, name = parameter.type, parameter.name
    record = declared.object
    if declared.is_scalar:
        return Role.DESCRIPTOR if name in naming.DESCRIPTOR or name.endswith("FileHandle") else Role.NUMBER
    if declared.is_callback:
        return Role.READER if is_reader(declared, name) else Role.CALLBACK
    if declared.is_bytes:
        return _bytes_role(function, parameter)
    if record.tag == "FILE":
        writes = name in naming.OUTPUT or function.name in naming.WRITES or function.name in naming.USES
        has_other_input = any(one.type.object.tag not in ("", "FILE") for one in function.parameters)
        reads = name in naming.INPUT or function.name in naming.PARSES or function.name in naming.INPUT
        return Role.SINK if not reads and (writes or has_other_input) else Role.STREAM
    if record.tag in ("std::istream", "std::ostream"):
        return Role.STREAM if record.tag == "std::istream" else Role.SINK
    if _TEXT_TYPES.fullmatch(record.tag):
        if declared.kind is not Kind.RECORD and not record.const:
            return Role.OUT
        return Role.PATH if _is_path(function, name) else Role.CPP_TEXT
    if record.tag:
        return None if record.tag.startswith("std::") else Role.OBJECT
    pointee = declared.pointee
    is_result = pointee.is_scalar or (pointee.kind is Kind.POINTER and name not in naming.INPUT)
    plural = (
        name.endswith("s") and name not in naming.LENGTH and name not in naming.FLAGS and name != "status"
    )
    return Role.OUT if is_result and not pointee.const and not plural else None


def _bytes_role(function: Function, parameter: Parameter) -> Role | None:
    declared, name = parameter.type, parameter.name
    if declared.pointee.kind is Kind.VOID:
        takes_callback = any(one.type.is_callback or one.type.object.tag for one in function.parameters)
        if name in naming.USER_DATA and (takes_callback or function.name in naming.MAKES):
            return Role.USER_DATA
    if not declared.pointee.const and name in naming.OUTPUT:
        return Role.GUESSED_OUTPUT
    if not declared.is_text or name in naming.FORMAT or name in naming.END:
        return None
    if _is_path(function, name):
        return Role.PATH
    if name in naming.SETTING:
        return Role.SETTING
    others = [one for one in function.parameters if one is not parameter]
    if not declared.pointee.const and any(one.type.pointee.const or one.type.object.tag for one in others):
        return (
            Role.STRING
            if function.name in naming.PARSES and name not in ("buf", "buffer")
            else Role.GUESSED_OUTPUT
        )
    return Role.STRING


def _is_path(function: Function, name: str) -> bool:
    opens = re.search(r"(?i)file|open|load|read|save|write", function.short_name)
    return name in naming.PATH and bool(opens or "file" in name.lower())
