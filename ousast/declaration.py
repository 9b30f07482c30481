"""Reads the parameters of a command or an agent's tool from the signature of its function.

Every command loads this module, so it avoids inspect and dataclasses, which are slow to import.
"""

from collections.abc import Callable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

_HAS_VARARGS = 0x04  # inspect.CO_VARARGS


class Parameter(NamedTuple):
    name: str
    kind: type
    """The type of the value: str, int, float, bool or Path. For a Literal, this is the type of its choices."""
    choices: tuple[Any, ...]
    help: str
    default: Any
    required: bool
    """Whether a value must be given. A `*args` parameter is required, and takes one value or more."""
    variadic: bool
    option: bool
    """Whether the parameter is keyword-only, which makes it an option on the command line."""


def parameters(function: Callable[..., object]) -> list[Parameter]:
    """Return the parameters typed `Annotated[T, "help"]`, in order.

    If `function` wraps another function, the parameters of the wrapped one come first.
    """
    defaults = _defaults(function)
    wrapped = getattr(function, "__wrapped__", None)
    declared = parameters(wrapped) if wrapped else []
    for name, variadic, option in _signature(function):
        annotation = function.__annotations__.get(name)
        if get_origin(annotation) is Annotated:
            hint, help_text = get_args(annotation)
            kind, choices = _kind_and_choices(hint)
            default, required = defaults.get(name), name not in defaults
            declared.append(Parameter(name, kind, choices, help_text, default, required, variadic, option))
    return declared


def _signature(function: Callable[..., object]) -> Iterator[tuple[str, bool, bool]]:
    """Yield each parameter's name, whether it is variadic, and whether it is keyword-only."""
    code = function.__code__
    named = code.co_argcount + code.co_kwonlyargcount
    for name in code.co_varnames[: code.co_argcount]:
        yield name, False, False
    if code.co_flags & _HAS_VARARGS:
        yield code.co_varnames[named], True, False
    for name in code.co_varnames[code.co_argcount : named]:
        yield name, False, True


def _defaults(function: Callable[..., object]) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    trailing = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(trailing) | (function.__kwdefaults__ or {})


def _kind_and_choices(hint: Any) -> tuple[type, tuple[Any, ...]]:
    if get_origin(hint) in (Union, UnionType):
        [hint] = (member for member in get_args(hint) if member is not NoneType)
    if get_origin(hint) is Literal:
        return type(get_args(hint)[0]), get_args(hint)
    return hint, ()
