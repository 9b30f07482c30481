"""`--settings FILE`: a target.toml that is kept in the repository."""

import json
import tomllib

import pytest

from ousast.cli.targets import with_settings
from ousast.settings.target import load_settings
from ousast.workspace import find_target

PARSER = """\
#include <stdio.h>
int main(void) {
    char word[4];
    for (int at = 0, next; (next = getchar()) != EOF; at++)
        word[at] = next;
    return word[0] == '#';
}
"""
PAGE = "<?php\nfunction pack_order() {\n    system('pack ' . $_GET['item']);\n}\n"
ENTRY = '[[dismissed]]\nid = "0123456789ab"\nwhy = "Safe."\n'


def gather(user, source, *options, status=0):
    """A Run that only lists the leads."""
    run = user.tree({"run.toml": "[tasks.facts]\n[tasks.candidates]\n"}, ".") / "run.toml"
    return user.run("plane", "run", run, "--target", source, *options, "--json", status=status)


def test_a_committed_dismissal_holds_in_a_fresh_workspace_and_a_checkout_elsewhere(user, new_user):
    source = user.tree({"word.c": PARSER})
    (crash,) = user.probe("too long", options=("--target", source, "--confirm"), status=1)
    user.run("ousast", "dismiss", crash["signature"][:6], "--why", 'A "toy".', "--settings", source / "ousast.toml")
    assert len(user.json("ousast", "findings")["findings"]) == 1

    ci = new_user()
    files = {"word.c": f"// Reads a word.\n{PARSER}".replace("\n", "\r\n")}
    checkout = ci.tree(files | {"ousast.toml": (source / "ousast.toml").read_text()}, "checkout")
    named = ("--settings", checkout / "ousast.toml")
    ci.probe("another long one", options=("--target", checkout, "--confirm", *named), status=1)
    listed = ci.json("ousast", "findings", *named)
    assert listed["findings"] == []
    assert [(one["id"], one["decision_why"]) for one in listed["dismissed"]] == [(crash["signature"], 'A "toy".')]


def test_reports_agree_with_the_latest_audit_and_a_dismissal_lapses_with_its_code(user):
    source = user.tree({"order.php": PAGE})
    named = ("--settings", source / "ousast.toml")
    (lead,) = json.loads(gather(user, source).stdout)["leads"]
    user.run("ousast", "accept", lead["id"])
    user.run("ousast", "dismiss", lead["id"], "--why", "Staff only.", *named)
    gather(user, source, "--fail-on", "low", status=1)

    assert json.loads(gather(user, source, *named).stdout)["findings"] == []
    kept = (source / "ousast.toml").rename(user.folder / "kept.toml")
    assert json.loads(user.run("ousast", "report", "--format", "sarif").stdout)["runs"][0]["results"] == []
    assert "Staff only." in user.run("ousast", "findings").stdout
    assert "runs without them" in user.run("ousast", "rank").stderr

    gather(user, source)
    assert user.json("ousast", "findings")["dismissed"] == []
    user.tree({"order.php": PAGE.replace("pack ", "ship ")})
    edited = gather(user, source, "--settings", kept)
    assert f"The dismissal of {lead['id']} in {kept} has lapsed" in edited.stderr
    assert user.json("ousast", "findings")["dismissed"] == []


def test_the_printed_entry_fits_a_fresh_workspace_that_knows_the_lead_by_another_id(user, new_user):
    source = user.tree({"order.php": PAGE})
    gather(user, source)
    (source / "order.php").rename(source / "shop.php")
    (lead,) = json.loads(gather(user, source).stdout)["leads"]
    said = user.run("ousast", "dismiss", lead["id"], "--why", "Staff only.").stdout
    entry = said[said.index("[[dismissed]]") :]
    assert tomllib.loads(entry)["dismissed"][0]["id"] == lead["id"]

    ci = new_user()
    gather(ci, source, "--settings", ci.tree({"ousast.toml": entry}, ".") / "ousast.toml")
    (dismissed,) = ci.json("ousast", "findings")["dismissed"]
    assert (dismissed["file"], dismissed["id"] != lead["id"]) == ("shop.php", True)


def test_the_named_file_overrides_the_workspaces_key_by_key(user):
    source = user.tree(
        {"a.py": "", "data/one": "", "ousast.toml": 'timeout = 2\nseeds = ["data"]\n[runner]\nbuild="b"'}
    )
    target = find_target(str(source), user.workspace)
    with user.settings(f'timeout = 9\nthreat = "All."\n[runner]\nenvironment = "{user.workspace}"'):
        recipe = load_settings(with_settings(target, source / "ousast.toml"))
    assert recipe.file == source / "ousast.toml"
    assert (recipe.timeout, recipe.threat, recipe.seeds) == (2, "All.", ("data",))
    assert (recipe.runner.build, recipe.runner.environment) == ("b", (str(user.workspace),))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('seeds = ["../outside"]', "`seeds` names a place outside the tree"),
        ('seeds = ["link"]', "`seeds` names a place outside the tree"),
        ('seeds = [".git/config"]', "`seeds` names git's own data"),
        ('peers = ["file:///nowhere.git"]', "`peers` names something other than a folder of the tree"),
        ('peers = ["../outside"]', "`peers` names a place outside the tree"),
        ('[runner]\nenvironment = "~"', "`runner.environment` names a place outside the tree"),
        ('[runner]\nenvironment = "."', "`runner.environment` names the whole tree"),
        ('[runner]\nenvironment = "env"', "`runner.environment` names a virtual environment"),
        ('[models.mine]\nkey_env = "KEY"', "`models` is not a setting"),
        (ENTRY.replace("Safe.", " "), "`dismissed[1].why` must say what makes it harmless"),
        (ENTRY + ENTRY.replace("0123", ""), "`dismissed[2].id` must be a whole id"),
        (ENTRY + "timeout = 3", "`dismissed[1].timeout` is not a setting. Move it above"),
        ('dismissed = ["0123456789ab"]', "`dismissed` must be tables"),
    ],
)
def test_what_a_file_in_the_repository_may_not_say_is_refused(user, text, complaint):
    source = user.tree({"a.py": "", ".git/config": "", "env/pyvenv.cfg": "", "ousast.toml": text})
    (source / "link").symlink_to(user.tree({"notes": ""}, "outside"))
    refusal = user.run("ousast", "findings", "--target", source, "--settings", source / "ousast.toml", status=2)
    assert f"{source / 'ousast.toml'}: {complaint}" in refusal.stderr


def test_a_missing_file_and_a_link_out_of_the_repository_are_refused(user):
    source = user.tree({"a.py": ""})
    call = ("ousast", "findings", "--target", source, "--settings", source / "ousast.toml")
    assert "cannot be read" in user.run(*call, status=2).stderr
    (source / "ousast.toml").symlink_to(user.tree({"mine.toml": ""}, "outside") / "mine.toml")
    assert "leaves the repository" in user.run(*call, status=2).stderr


def test_findings_are_listed_with_a_warning_while_the_workspaces_own_file_is_broken(user):
    gather(user, user.tree({"order.php": PAGE}))
    with user.settings("[[dismissed]]\nid = "):
        listed = user.run("ousast", "findings")
    assert "pack_order" in listed.stdout
    assert "is not valid TOML" in listed.stderr
