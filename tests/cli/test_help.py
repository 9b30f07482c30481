"""The help of the real commands, and the reference page that is made from the same declarations."""

import re
import shlex

import pytest

from docs.reference import generate_commands
from ousast.cli import usage
from ousast.cli.main import COMMANDS, load
from ousast.cli.parsing import bind, flag
from ousast.declaration import parameters

GROUPS = sorted({path.rpartition(" ")[0] for path in COMMANDS} | {""})


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def page(path):
        with pytest.raises(SystemExit) as ending:
            usage.explain({each: load(each) for each in COMMANDS}, [*path.split(), "--help"])
        assert ending.value.code == 0
        return capsys.readouterr().out

    return page


def unwrapped(text):
    return " ".join(text.split())


@pytest.mark.parametrize("path", [*GROUPS, *COMMANDS])
def test_a_page_fits_80_columns_and_has_an_example_that_parses(help_of, path):
    page = help_of(path)
    assert [line for line in page.splitlines() if len(line) > 80] == []
    assert not re.search(r"<\w|[{}…]|\bNone\b|[a-z]\.\.\.", page)
    examples = re.findall(r"(?m)^  ousast (.+)", page.partition("\nExample")[2])
    assert examples
    for example in examples:
        [command] = [each for each in COMMANDS if f"{example} ".startswith(f"{each} ")]
        assert command.startswith(path)
        bind(load(command), shlex.split(example.removeprefix(command).partition(" < ")[0]))


@pytest.mark.parametrize("path", COMMANDS)
def test_nothing_of_a_declaration_is_cut(help_of, path):
    command, page = load(path), help_of(path)
    assert unwrapped(command.__doc__) in unwrapped(page)
    assert usage.paragraphs(command)[0] in unwrapped(help_of(path.rpartition(" ")[0]))
    for parameter in parameters(command):
        assert parameter.help in unwrapped(page)
        assert f"\n  {flag(parameter) if parameter.option else parameter.name.upper()}" in page


def test_every_command_and_every_option_of_audit_is_in_a_group(help_of):
    assert re.findall(r"(?m)^(\w.*):$", help_of("")) == [*usage.COMMANDS_BY_TASK, "Examples"]
    titles = re.findall(r"(?m)^(\w.*):$", help_of("audit"))
    assert "Limits" in titles
    assert "Options" not in titles


def test_the_reference_page_is_up_to_date():
    advice = "Run .venv/bin/python -m docs.reference.generate_commands"
    assert generate_commands.PAGE.read_text() == generate_commands.page(), advice


def test_audit_takes_its_tree_as_an_argument_or_an_option_but_not_both(user):
    tree = user.tree({"a.py": "import os\n\n\ndef run(line):\n    os.system(line)\n"})
    user.tree({"b.py": ""}, "other")
    user.run("peek", "b.py", "--target", "../other")
    assert "named twice" in user.run("audit", tree, "--target", tree, status=2).stderr
    assert not (user.workspace / "output/tree").exists()
    assert user.json("audit", tree, "--dry-run") == user.json("audit", "--target", tree, "--dry-run")
    assert "Name a source tree with --target" in user.run("ousast", "rank", tree, status=2).stderr
