"""Cards outside C and C++, and in a tree of several languages, through the real commands."""

import json
import shutil
import subprocess

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider
from ousast.findings.probes import open_probes
from ousast.sandbox.local import Sandbox
from ousast.workspace import find_target
from tests.cards.test_strategies import commit
from tests.cards.test_writer import PROGRAM
from tests.conftest import CHECKOUT, PATIENCE_SECONDS

FIELD = """
func {name}({data} []byte) string {{
	if len({data}) < 2 {{
		return ""
	}}
	length := int({data}[1])
{check}	field := {data}[2 : 2+length]
	return strings.TrimSpace(string(field))
}}
"""
CHECK = '	if 2+length > len(data) || length > maxField {\n		return "too long"\n	}\n'
SUM = """
func {name}(data []byte) int {{
	weights, total := [4]int{{1, 3, 5, 7}}, 0
	for at := 1; at < len(data); at++ {{
{check}		total += weights[data[at]-'0'] * at
	}}
	return total % 11
}}
"""
PARSE = """
// Parse reads one field. A label has at most 15 characters.
func Parse(data []byte) string {
	if len(data) == 0 {
		return ""
	}
	switch data[0] {
	case 'N':
		return readName(data)
	case 'L':
		return readLabel(data)
	case 'U':
		return readUnit(data)
	case 'T':
		return string(letterAt(data, int(data[len(data)-1])))
	}
	return strings.Repeat("*", weigh(data))
}

// The caller must keep the offset within the data.
func letterAt(data []byte, offset int) byte {
	return data[offset]
}
"""
PYTHON = '''\
import os


def ship(kind, name):
    """Ship a parcel. A name has at most 20 characters."""
    if kind == "a sealed parcel":
        return _seal(name)
    os.system("echo " + name)  # It is a // comment.
    return name[0]


def _seal(name):
    return name[7] + name[8]
'''


def go_library(check):
    fields = [("readName", "data", check), ("readLabel", "bytes", ""), ("readUnit", "input", "")]
    functions = [FIELD.format(name=name, data=data, check=check) for name, data, check in fields]
    head = 'package note\n\nimport "strings"\n\nconst maxField = 64\n'
    code = "".join([head, *functions, SUM.format(name="weigh", check=""), PARSE])
    return {"go.mod": "module example.org/note\n\ngo 1.18\n", "note.go": code}


def go_testcase(text):
    return f'package main\n\nimport "example.org/note"\n\nfunc main() {{ note.Parse([]byte({json.dumps(text)})) }}\n'


def claim_all(user, strategy):
    """Return the strategy's cards by their functions."""
    cards = {}
    while card := user.json("state", "claim", "--strategy", strategy, "--agent", f"{strategy}{len(cards)}"):
        cards[card["function"]] = card
    return cards


@pytest.fixture(scope="module")
def gopher(new_user):
    """A user of a Go library with a past fix, a peer and one filed bug. Python lies beside it."""
    user = new_user()
    commit(user, go_library("") | {"shipping.py": PYTHON}, "tree", "Start")
    tree = commit(user, go_library(CHECK), "tree", "Fix a panic in names")
    commit(user, {"sum.go": "package sum\n" + SUM.format(name="checksum", check="")}, "peer", "Start")
    digits = "		if data[at] < '0' || data[at] > '3' {\n			return -1\n		}\n"
    fixed = "package sum\n" + SUM.format(name="checksum", check=digits)
    commit(user, {"sum.go": fixed}, "peer", "Fix an index out of range")
    user.probe(go_testcase("Lz"), options=("--target", tree, "--confirm"), status=1)
    with user.settings('threat = "Notes come from strangers."\npeers = ["../peer"]'):
        yield user


@pytest.mark.parametrize(
    ("strategy", "functions", "parts"),
    [
        ("variants", ["readUnit", "readName"], ["in readLabel", 'note.Parse([]byte("Lz"))', "Path: Parse > readUnit"]),
        ("past-fixes", ["readUnit", "readName"], ["Fix a panic in names", "lacks that fix", "case 'U':"]),
        ("peer-fixes", ["weigh"], ["its checksum", "if data[at] < '0'", "func weigh("]),
        ("spec", ["Parse"], ["A label has at most 15 characters.", "does not intend"]),
        ("invariants", ["letterAt"], ["The caller must keep the offset", "Parse must keep it:"]),
    ],
)
def test_go_gets_the_strategies_that_need_no_driver(gopher, strategy, functions, parts):
    cards = claim_all(gopher, strategy)
    assert cards.keys() == set(functions)
    for part in (*parts, "A testcase is a Go program", "module example.org/note", "Notes come from strangers."):
        assert part in cards[functions[0]]["brief"]


def test_a_strategy_that_no_runner_can_serve_gets_a_note(gopher):
    done = gopher.run("state", "claim", "--strategy", "lifetime", "--agent", "hopeful")
    assert "that strategy needs added drivers, which the go runner lacks." in done.stderr
    with ScriptedProvider(lambda messages: Say("Nothing.")) as provider:
        audit = gopher.json(*gopher.agents_alone(provider, strategy="lifetime"))
    assert any(note.startswith("No lifetime cards are written") for note in audit["notes"])


def test_frontier_cards_come_from_the_lines_that_ran_in_python(user):
    tree = user.tree({"pyproject.toml": '[project]\nname = "shipping"\n', "shipping.py": PYTHON})
    user.run("audit", "--target", tree)
    card = user.json("state", "claim", "--strategy", "frontier")
    assert card["function"] == "_seal"
    for part in ("Inputs reach ship", "Path: ship > _seal", 'if kind == "a sealed parcel":', "the public function"):
        assert part in card["brief"]


def test_an_agent_can_close_a_private_go_function_as_clean(gopher):
    def script(messages):
        if len(messages) > 2:
            return Call("close", outcome="clean", why="It checks the length.")
        assert "Path: Parse > " in messages[1]["content"]
        return Call("probe", text=go_testcase("N"))

    # The edit gives the function a new card, whoever holds its old one.
    gopher.tree({"note.go": go_library(CHECK)["note.go"].replace("total % 11", "total % 13")})
    with ScriptedProvider(script) as provider:
        assert gopher.json(*gopher.agents_alone(provider, strategy="peer-fixes"))["sessions"] == {"closed": 1}


def test_by_hand_the_languages_take_turns_and_a_probe_follows_its_card(user, gopher):
    target = find_target(str(user.tree(go_library("") | {"c/tool.c": PROGRAM})), user.workspace)
    # Go reuses an earlier build, which saves compiling its standard library.
    shutil.copytree(next(gopher.workspace.glob("output/*/runners")), target.folder / "runners", symlinks=True)
    with open_probes(target, Sandbox(target.folder / "jobs"), print) as probes:
        (execution,) = probes.runner.survey([b"xy"], probes.runner.harnesses[0])
        probes.runner.corpus.share(b"xy")
        probes.runner.coverage.record(execution.harness, {"xy": execution.hits})
    user.probe(go_testcase("Lz"), options=("--harness", "go", "--confirm"), status=1)
    cards = [user.json("state", "claim", "--agent", f"person{number}") for number in range(4)]
    assert [card["harness"] for card in cards] == ["tool", "go", "tool", "go"]

    assert cards[1]["function"] == "readName"
    said = user.run("probe", user.testcase(go_testcase("Nz")), "--confirm", "--agent", "person1", status=1).stdout
    assert f"closes card {cards[1]['id']}" in said

    calls = [{"name": "claim", "arguments": {}}, {"name": "probe", "arguments": {"text": go_testcase("Uz")}}]
    requests = [{"jsonrpc": "2.0", "id": at, "method": "tools/call", "params": call} for at, call in enumerate(calls)]
    served = subprocess.run(
        [CHECKOUT / "bin/ousast", "mcp", "--agent", "person3"],
        input="".join(f"{json.dumps(request)}\n" for request in requests),
        cwd=user.workspace,
        env=user.env,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    claimed, probed = served.stdout.splitlines()
    assert cards[3]["id"] in claimed
    assert "readUnit" in probed
