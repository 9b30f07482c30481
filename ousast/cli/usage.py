"""Help, the version and the explanation of mistakes, which typer writes from the commands' declarations."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import typer

import ousast
from ousast.cli.parsing import Command, flag
from ousast.declaration import Parameter, parameters
from ousast.version import VERSION

_GROUP_HELP = {
    "state": "See and change the work cards and notes that agents share.",
    "plane": "Look into Runs: their Tasks, tokens and cost.",
    "learn": "Learn from your own findings, decisions and fixes which candidates to hunt first.",
    "tokens": "Count tokens, see how each model counts them, and save those of a coding agent.",
}


class _Accepted(Exception):
    """Typer found nothing to explain."""


def explain(commands: Mapping[str, Command], words: Sequence[str]) -> None:
    """Print what the words ask for, or what is wrong with them, and exit. Returns if typer sees neither."""
    # Plain text, since markup would swallow the brackets and stars in a help text.
    root = typer.Typer(help=ousast.__doc__, rich_markup_mode=None, add_completion=False, no_args_is_help=True)
    root.callback()(_global_options)
    groups = {"": root}
    for path, command in commands.items():
        group, _, name = path.rpartition(" ")
        if group not in groups:
            groups[group] = typer.Typer(help=_GROUP_HELP[group], no_args_is_help=True)
            root.add_typer(groups[group], name=group)
        groups[group].command(name, help=command.__doc__)(_stand_in(command))
    settings = {"help_option_names": ["--help", "-h"], "max_content_width": 110}
    with suppress(_Accepted):
        typer.main.get_command(root)(words, prog_name="ousast", **settings)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ousast {VERSION}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Each acts through its own callback."""


def _stand_in(command: Command) -> Callable[..., None]:
    """The command's signature in typer's terms. It runs nothing: one parser decides what a call means."""

    def accept(**_: object) -> None:
        raise _Accepted

    vars(accept)["__signature__"] = inspect.Signature([*map(_translate, parameters(command))])
    return accept


def _translate(parameter: Parameter) -> inspect.Parameter:
    kind: Any = Literal[parameter.choices] if parameter.choices else parameter.kind
    default = ... if parameter.required else parameter.default
    if parameter.option:
        described = typer.Option(default, flag(parameter), help=parameter.help)
    else:
        described = typer.Argument(default, help=parameter.help)
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=described,
        annotation=list[kind] if parameter.variadic else kind,
    )
