"""The help pages, written from the commands' declarations. Typer finds the page, or explains an unknown command."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import ousast
from ousast.cli.parsing import HELP_FLAGS, Command, flag
from ousast.declaration import Parameter, parameters
from ousast.version import VERSION

COMMANDS_BY_TASK = {
    "Audit a tree": ("audit", "install", "doctor", "ask"),
    "Act on findings": ("findings", "report", "fix", "accept", "dismiss"),
    "Read and test code": ("probe", "peek", "search", "show-patch", "rank", "facts"),
    "Bring your own agent": ("state", "mcp"),
    "Manage runs and spending": ("plane", "cost", "learn", "tokens", "clean"),
}
_GROUP_SUMMARIES = {
    "": ousast.__doc__ or "",
    "state": "Claim, annotate and close the work cards that agents share.",
    "plane": "Start a Run from a file, or see its tasks and its bill.",
    "learn": "Learn from past findings which leads to review first.",
    "tokens": "Count tokens, and help a coding agent to use fewer.",
}
_AUDIT_OPTIONS = {
    "What to audit": ("target", "settings", "since", "sarif"),
    "Models and agents": ("model", "backend", "allow_cli_tools", "agents", "strategy", "config"),
    "Limits": ("wall", "iterations", "max_usd", "max_tokens", "max_calls"),
    "Without spending": ("dry_run", "replay", "run"),
    "Where it runs": ("cluster", "sandbox", "workspace"),
    "Results": ("fail_on", "json"),
}
# Each example fits on one line of 80 columns, so that it can be copied.
EXAMPLES = {
    "audit": (
        "./libfoo --wall 20m",
        "./shop --model my-model --max-usd 5",
        ". --since origin/main --wall 10m --fail-on medium",
    ),
    "install": ("--target ./shop",),
    "doctor": ("--config models.toml",),
    "ask": ('"Is 4fb7883064de reachable from main?" --model my-model',),
    "findings": ("4fb7883064de",),
    "report": ("--format sarif --output ousast.sarif",),
    "fix": ("4fb7883064de --check my.patch", "4fb7883064de --model my-model"),
    "accept": ("4fb7883064de",),
    "dismiss": ('4fb7883064de --why "The caller checks the length."',),
    "probe": ("crash.bin --confirm",),
    "peek": ("parse_header --show callers",),
    "search": ("memcpy --path src",),
    "show-patch": ("HEAD~3",),
    "rank": ("--top 10",),
    "facts": ("--target ./libfoo",),
    "state show-recent": ("--json",),
    "state claim": ("--strategy frontier",),
    "state note": ('"The length is checked only once."',),
    "state close": ('unreachable "Only tests call it."',),
    "state add-driver": ("fuzz_header.c",),
    "mcp": ("--target ./libfoo",),
    "plane run": ("review.toml --dry-run",),
    "plane status": ("latest --units",),
    "cost": ("latest",),
    "learn add": ("--fix HEAD~3 --family CWE-89",),
    "learn forget": ("file:/data/labels.csv",),
    "learn examples": ("--json",),
    "learn compile": ("--model my-model --max-usd 1",),
    "learn programs": ("--json",),
    "learn evaluate": ("--model my-model",),
    "learn compare": ("previous latest:k=1 --model my-model",),
    "learn download": ("Xenova/all-MiniLM-L6-v2",),
    "tokens count": ("prompt.md --model my-model",),
    "tokens meter": ("--export meter.json",),
    "tokens guard": ("< event.json",),
    "tokens bulk-read": ('"Who frees it?" pool.c --model my-model',),
    "tokens report": ("session.jsonl",),
    "clean": ("--dry-run",),
}
_FIRST_STEPS = ("ousast doctor", "ousast audit ./libfoo --wall 20m", "ousast findings")
_VALUE_NAMES = {
    "agent": "NAME",
    "backend": "CLI",
    "cluster": "ADDRESS",
    "family": "KIND",
    "fix": "REV",
    "function": "NAME",
    "harness": "NAME",
    "max_usd": "DOLLARS",
    "sarif": "PATH",
    "since": "REV",
    "start": "LINE",
    "strategy": "NAME",
    "wall": "TIME",
    "want": "PLACE",
    "why": "TEXT",
    "workspace": "DIR",
}
_CALL = "COMMAND [OPTIONS]"
_WIDEST_TERM = 20

Row = tuple[str, str]
"""A command or a parameter as it is typed, and its description."""


def explain(commands: Mapping[str, Command], words: Sequence[str]) -> None:
    """Print the help or the version that the words ask for, or why they name no command, and exit.

    This returns only if the words name a command and do not ask for its help.
    """

    def write_page(_: object, context: Any, formatter: Any) -> None:
        path = context.command_path.partition(" ")[2]
        formatter.write("\n".join(_page(path, commands, formatter.width)))

    group_class = type("Group", (TyperGroup,), {"format_help": write_page})
    command_class = type("Command", (TyperCommand,), {"format_help": write_page})
    new_group = partial(
        typer.Typer, cls=group_class, no_args_is_help=True, options_metavar="", subcommand_metavar=_CALL
    )
    root = new_group(rich_markup_mode=None, add_completion=False)
    root.callback()(_global_options)
    groups = {"": root}
    # Typer is told of no parameters, so that only `bind` decides what a command's words mean.
    any_words = {"ignore_unknown_options": True, "allow_extra_args": True}
    for path in commands:
        group, _, name = path.rpartition(" ")
        if group not in groups:
            groups[group] = new_group()
            root.add_typer(groups[group], name=group)
        groups[group].command(name, cls=command_class, context_settings=any_words)(_no_help_wanted)
    try:
        typer.main.get_command(root)(words, prog_name="ousast", help_option_names=HELP_FLAGS, max_content_width=110)
    except _NoHelpWanted:
        return


class _NoHelpWanted(Exception):
    """Raised to get out of typer, which would otherwise end the process."""


def _no_help_wanted() -> None:
    raise _NoHelpWanted


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ousast {VERSION}")
        raise typer.Exit


def _global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Declare `--version` to typer."""


def paragraphs(command: Command) -> list[str]:
    """Return the paragraphs of a command's docstring, each on one line. The first is its summary."""
    return [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(command.__doc__ or "").split("\n\n")]


def synopsis(path: str, command: Command) -> str:
    """Return the command with its arguments and its required options, such as `ousast dismiss ID --why TEXT`."""
    words = ["ousast", path]
    for parameter in parameters(command):
        if parameter.required:
            words.append(describe(parameter)[0])
        elif not parameter.option:
            words.append(f"[{describe(parameter)[0]}]")
    return " ".join(words)


def examples(path: str) -> list[str]:
    return [f"ousast {path} {words}" for words in EXAMPLES.get(path, ())]


def describe(parameter: Parameter) -> Row:
    """Return a parameter as it is typed, such as `--agents N`, and its help with its default."""
    text = parameter.help
    if parameter.default not in (None, "") and parameter.kind is not bool:
        text += f" Default: {parameter.default}."
    if not parameter.option:
        return parameter.name.upper() + ("..." if parameter.variadic else ""), text
    if parameter.kind is bool:
        return flag(parameter), text
    return f"{flag(parameter)} {_value_name(parameter)}", text


def _value_name(option: Parameter) -> str:
    if option.choices:
        return "|".join(option.choices)
    by_type = {"int": "N", "Path": "FILE"}.get(option.kind.__name__)
    return _VALUE_NAMES.get(option.name) or by_type or option.name.upper()


def _page(path: str, commands: Mapping[str, Command], width: int) -> Iterator[str]:
    """Yield the help of a command, of a group such as `state`, or of ousast itself if the path is empty."""
    if command := commands.get(path):
        usage = synopsis(path, command) + (" [OPTIONS]" if parameters(command) else "")
        introduction, sections, shown = paragraphs(command), _parameter_sections(path, command), examples(path)
        ending = ""
    else:
        usage = " ".join(["ousast", *path.split(), _CALL])
        introduction, sections = [_GROUP_SUMMARIES[path]], _command_sections(path, commands)
        members = [member for member in commands if member.startswith(f"{path} ")]
        shown = [line for member in members[:2] for line in examples(member)] if path else [*_FIRST_STEPS]
        ending = "Add --help to a command to see its options." + ("" if path else " --version prints the version.")
    yield f"Usage: {usage}"
    for paragraph in introduction:
        yield from ["", *_wrap(paragraph, width)]
    column = max((len(term) for rows in sections.values() for term, _ in rows if len(term) <= _WIDEST_TERM), default=0)
    for title, rows in sections.items():
        if rows:
            yield from ["", f"{title}:", *_table(rows, column, width)]
    if shown:
        yield from ["", "Examples:" if shown[1:] else "Example:", *(f"  {line}" for line in shown)]
    if ending:
        yield from ["", *_wrap(ending, width)]


def _command_sections(group: str, commands: Mapping[str, Command]) -> dict[str, list[Row]]:
    summaries = {}
    for path, command in commands.items():
        first, _, rest = path.partition(" ")
        if not group:
            summaries[first] = _GROUP_SUMMARIES[first] if rest else paragraphs(command)[0]
        elif first == group:
            summaries[rest] = paragraphs(command)[0]
    rows = {name: (name, summary) for name, summary in summaries.items()}
    return _sections(rows, {} if group else COMMANDS_BY_TASK, "Commands")


def _parameter_sections(path: str, command: Command) -> dict[str, list[Row]]:
    declared = parameters(command)
    arguments = [describe(parameter) for parameter in declared if not parameter.option]
    options = {parameter.name: describe(parameter) for parameter in declared if parameter.option}
    return {"Arguments": arguments, **_sections(options, _AUDIT_OPTIONS if path == "audit" else {}, "Options")}


def _sections(rows: Mapping[str, Row], titles: Mapping[str, Sequence[str]], last_title: str) -> dict[str, list[Row]]:
    """Sort the rows under the titles that name them. The other rows come last, so that none is lost."""
    left = dict(rows)
    sections = {title: [left.pop(name) for name in names if name in left] for title, names in titles.items()}
    return sections | {last_title: [*left.values()]}


def _table(rows: Iterable[Row], column: int, width: int) -> Iterator[str]:
    """Yield the rows in two columns. A term that is wider than the first column gets a line of its own."""
    for term, text in rows:
        if len(term) > column:
            yield f"  {term}"
            term = ""
        for line in _wrap(text, width - column - 4) or [""]:
            yield f"  {term:{column}}  {line}"
            term = ""


def _wrap(text: str, width: int) -> list[str]:
    """Break lines only at spaces, so that a flag or a path stays whole."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
