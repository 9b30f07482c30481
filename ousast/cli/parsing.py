"""Turns a command line into a call of the command's function, or says what is wrong with it."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from ousast.declaration import Parameter, parameters
from ousast.errors import UsageError

Command = Callable[..., int]

HELP_FLAGS = ("--help", "-h")

_WANTED: dict[type, str] = {
    int: "a whole number in plain digits, and not negative",
    float: "a plain number such as 2.5, and not negative",
    bool: "true or false",
}


def flag(option: Parameter) -> str:
    """Return an option's flag: `--max-usd` for `max_usd`, and `--no-x` for a switch `x` that is on by default."""
    return ("--no-" if option.default is True else "--") + option.name.removesuffix("_").replace("_", "-")


def bind(command: Command, words: Sequence[str]) -> Callable[[], int]:
    """Return the command with its values filled in. Words that do not fit, `--help` included, raise UsageError."""
    declared = parameters(command)
    options = {flag(parameter): parameter for parameter in declared if parameter.option}
    positional: list[str] = []
    keywords: dict[str, Any] = {}
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            positional += remaining
        elif word == "-" or not word.startswith("-"):
            positional.append(word)
        elif option := options.get(word.partition("=")[0]):
            keywords[option.name] = _option_value(option, word, remaining)
        else:
            raise _unknown_option(word.partition("=")[0], options)
    for name, option in options.items():
        if option.required and option.name not in keywords:
            raise UsageError(f"{name} is missing.")
    arguments = [parameter for parameter in declared if not parameter.option]
    values = _argument_values(arguments, positional)
    if surplus := positional[len(values) :]:
        advice = ""
        if not arguments and "--target" in options and os.path.isdir(surplus[0]):
            advice = " Name a source tree with --target."
        elif any(argument.kind is str for argument in arguments):
            advice = " Put quotes around an argument that holds spaces."
        raise UsageError(f"`{surplus[0]}` is one argument too many.{advice}")
    return partial(command, *values, **keywords)


def _unknown_option(name: str, known: Collection[str]) -> UsageError:
    from difflib import get_close_matches  # Only a mistake pays for this import.

    completions = [option for option in known if option.startswith(f"--{name.lstrip('-')}")]
    if close := completions[:3] or get_close_matches(name, known, 1, 0.75):
        return UsageError(f"There is no option {name}. Did you mean {' or '.join(close)}?")
    advice = "" if name.startswith("--") else " Put -- before an argument that starts with a dash."
    return UsageError(f"There is no option {name}.{advice}")


def _option_value(option: Parameter, word: str, remaining: Iterator[str]) -> Any:
    name, equals, attached = word.partition("=")
    if option.kind is bool:
        if equals:
            raise UsageError(f"{name} takes no value.")
        return not option.default
    text = attached if equals else next(remaining, None)
    if text is None:
        raise UsageError(f"{name} needs a value.")
    return _value(option, text)


def _argument_values(arguments: Sequence[Parameter], words: Sequence[str]) -> list[Any]:
    values = []
    for place, argument in enumerate(arguments):
        taken = words[place:] if argument.variadic else words[place : place + 1]
        if argument.required and not taken:
            raise UsageError(f"{argument.name.upper()} is missing.")
        values += [_value(argument, text) for text in taken]
    return values


def _value(parameter: Parameter, text: str) -> Any:
    try:
        value = {"true": True, "false": False}[text] if parameter.kind is bool else parameter.kind(text)
    except (KeyError, ValueError):
        raise _wrong_value(parameter, text) from None
    # Every number is an amount or a count. This also refuses nan, which would switch a ceiling off.
    is_out_of_range = parameter.kind in (int, float) and not 0 <= value < float("inf")
    if is_out_of_range or (parameter.choices and value not in parameter.choices):
        raise _wrong_value(parameter, text)
    return value


def _wrong_value(parameter: Parameter, text: str) -> UsageError:
    name = flag(parameter) if parameter.option else parameter.name.upper()
    wanted = f"one of {', '.join(parameter.choices)}" if parameter.choices else _WANTED.get(parameter.kind, "valid")
    return UsageError(f"{name} cannot be `{text}`. It must be {wanted}.")
