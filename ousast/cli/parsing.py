"""Turns a well-formed command line into a call, straight from the command's declaration."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ousast.declaration import Parameter, parameters
from ousast.errors import UsageError

Command = Callable[..., int]


def flag(option: Parameter) -> str:
    """`max_usd` is `--max-usd`, and `import_` is `--import`. A switch that is on by default becomes `--no-...`."""
    return ("--no-" if option.default is True else "--") + option.name.removesuffix("_").replace("_", "-")


def bind(command: Command, words: Sequence[str]) -> Callable[[], int]:
    """The command with its values filled in. Raises UsageError for anything else, `--help` included."""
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
            raise UsageError(f"There is no option {word}.")
    for name, option in options.items():
        if option.required and option.name not in keywords:
            raise UsageError(f"{name} is missing.")
    arguments = [parameter for parameter in declared if not parameter.option]
    return partial(command, *_argument_values(arguments, positional), **keywords)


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
    if len(values) < len(words):
        raise UsageError(f"`{words[len(values)]}` is one argument too many.")
    return values


def _value(parameter: Parameter, text: str) -> Any:
    name = flag(parameter) if parameter.option else parameter.name.upper()
    refusal = UsageError(f"{name} cannot be `{text}`.")
    try:
        value = {"true": True, "false": False}[text] if parameter.kind is bool else parameter.kind(text)
    except (KeyError, ValueError) as error:
        raise refusal from error
    if parameter.choices and value not in parameter.choices:
        raise refusal
    # No spend compares as greater than nan, so it would switch a ceiling off.
    if parameter.kind is float and not abs(value) < float("inf"):
        raise refusal
    return value
