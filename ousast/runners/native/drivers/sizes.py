"""Which parameter, or field, gives the size of which buffer."""

import re
from collections.abc import Sequence

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiParameter, TypeKind

_AFFIXES = re.compile(r"(?i)^(next|p)_|_?(buffer|buf|data|ptr|start)$")


def pair_sizes(parameters: Sequence[ApiParameter]) -> dict[int, int]:
    """For each one that measures a pointer, that pointer; both by position."""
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
    """The address of a pointer that the function moves along a buffer."""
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
    """By nearness, by a shared name, and by whether both are named as input or as output."""
    size, pointer = parameters[size_at], parameters[pointer_at]
    writable = not (pointer.type.pointee if is_cursor(pointer) else pointer.type).pointee.const
    stem = _AFFIXES.sub("", pointer.name).lower()
    named = len(stem) > 1 and stem in size.name.lower()
    follows = size_at - pointer_at == 1
    # A size that is passed by address is a result, unless it plainly goes with this buffer.
    if not size.type.is_scalar and not (named or (follows and (writable or is_cursor(pointer)))):
        return 0
    if not pointer.type.is_bytes and not is_cursor(pointer):
        return 20 * follows
    score = {1: 3, -1: 2}.get(size_at - pointer_at, 1) + 8 * named
    if size.name in naming.OUTPUT:
        return score + (4 if writable else -8)
    if size.name in naming.INPUT or not writable:
        return score + (-8 if pointer.name in naming.OUTPUT else 3)
    return score
