"""Fair values for the parameters that are neither input nor objects: numbers, settings and callbacks."""

import re
from collections.abc import Sequence

from ousast.probe.drivers import naming
from ousast.probe.drivers.api import VOID, Api, Function, Kind, Parameter
from ousast.probe.drivers.roles import is_reader, pair_sizes
from ousast.probe.drivers.script import Script, Unfair

_MOST_CHOICES = 16
_COUNTS_NOTHING = re.compile(r"(?i)(count|max|last|end|num|sentinel|invalid|unknown)\w{0,6}$")


def number(
    parameter: Parameter, function: Function, examples: Sequence[str], api: Api, script: Script
) -> str:
    declared, name = parameter.type, parameter.name
    if name in naming.LAST_PIECE:
        return "0" if script.more_to_come else "1"
    if name in naming.KEEPS_A_COPY:
        return "1"
    if name in naming.POSITION:
        return examples[0] if examples and name == "flush" else "0"
    if declared.kind is Kind.ENUM:
        members = api.enums.get(declared.tag, [])
        fair = [
            one for one in members if one not in naming.DANGEROUS_FLAG and not _COUNTS_NOTHING.search(one)
        ]
        return one_of(fair or members[:1] or ["0"], script)
    if declared.kind is Kind.BOOL or "bool" in declared.name.lower():
        return "0" if name in naming.DANGEROUS_FLAG or "term" in name.lower() else script.choice(2)
    if is_flags(parameter):
        return flags(api, script)
    if name in naming.LIMIT:
        return "32"
    if name in naming.LENGTH:
        # Elsewhere it measures something that we have not recognised.
        if function.name not in naming.MAKES or any(
            one.type.is_bytes and one.type.pointee.const for one in function.parameters
        ):
            raise Unfair
        return "65536" if "stack" in name.lower() else "64"
    return one_of([value for value in examples if value[0] not in '"N'][:4] or ["1"], script)


def is_flags(parameter: Parameter) -> bool:
    return parameter.type.kind is Kind.INTEGER and f"{parameter.name} {parameter.type.name}" in naming.FLAGS


def flags(api: Api, script: Script) -> str:
    """Any bits but those that waive checks or hand over memory."""
    numeric = (
        name for name, value in api.constants.items() if re.fullmatch(r"[( ]*(\(\w+\))?\d[\w<() ]*", value)
    )
    dangerous = [name for name in numeric if name in naming.DANGEROUS_FLAG and "UNKNOWN" not in name]
    return f"({script.flags()} & ~({' | '.join(dangerous)}))" if dangerous else script.flags()


def one_of(values: Sequence[str], script: Script) -> str:
    values = values[:_MOST_CHOICES]
    if len(values) == 1:
        return values[0]
    table = script.name("choices")
    script.do(f"const __typeof__({values[0]}) {table}[] = {{{', '.join(values)}}};")
    return f"{table}[{script.choice(len(values))}]"


def setting(parameter: Parameter, examples: Sequence[str], *, writable: bool) -> str:
    usual = '"UTF-8"' if re.search("(?i)encoding|charset", parameter.name) else '"a"'
    text = next((value for value in examples if value.startswith('"') or value == "NULL"), usual)
    if parameter.name == "mode":
        text = '"rb"'
    return (
        f"ousast_terminated((const uint8_t *){text}, strlen({text}))" if writable and text != "NULL" else text
    )


def callback(parameter: Parameter, script: Script) -> str:
    """Write a function that accepts what it is given, or feeds the input if it is asked to read."""
    signature = parameter.type.pointee
    result = signature.inner or VOID
    arguments = [Parameter(f"argument_{at}", one.type) for at, one in enumerate(signature.parameters)]
    pairs = [(arguments[at], arguments[size]) for size, at in pair_sizes(signature.parameters).items()]
    pairs = [(data, size) for data, size in pairs if data.type.is_bytes and size.type.is_scalar]
    # A callback that is expected to allocate, or to fill in results, cannot be faked by ignoring it.
    must_fill = any(_is_result(one) for one in arguments) and result.kind is not Kind.VOID
    if (
        must_fill
        or parameter.name in naming.MANAGES_MEMORY
        or not (result.is_scalar or result.kind is Kind.VOID)
    ):
        raise Unfair
    if any(one.type.kind is Kind.UNKNOWN for one in arguments):
        raise Unfair
    if is_reader(parameter.type, parameter.name) and pairs:
        body = [f"return ousast_feed({pairs[0][0].name}, {pairs[0][1].name});"]
    else:
        body = [
            f"ousast_touch({data.name}, {size.name});"
            for data, size in pairs
            if data.type.pointee.const and len(pairs) == 1
        ]
        if pairs and result.is_whole_number and f"{parameter.name} {parameter.type.name}" in naming.WRITES:
            body.append(f"return {pairs[0][1].name};")
        elif result.kind is not Kind.VOID:
            # Some libraries go on after 0 and some after 1.
            body.append(f"return ({result.declare()})ousast_choice(7, 2);")
    name = script.name(f"on_{parameter.name}")
    listed = ", ".join(one.type.declare(one.name) for one in arguments) or "void"
    script.stubs += [f"static {result.declare(f'{name}({listed})')} {{", *body, "}"]
    return name


def _is_result(parameter: Parameter) -> bool:
    pointee = parameter.type.pointee
    return (
        not pointee.const
        and not parameter.type.is_bytes
        and pointee.kind not in (Kind.UNKNOWN, Kind.FUNCTION)
    )
