import pytest

from ousast.agents.probing import SessionContext, probe
from ousast.findings.filing import Finder
from ousast.findings.probes import open_probes
from ousast.models.ledger import LaunchRecord
from ousast.sandbox.local import Sandbox
from ousast.workspace import find_target

SHELL = """\
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef WITH_JIT
int jit(void) { return 1; }
#endif
int wanted(void) { return 0; }
int aside(void) { return 0; }
int main(void) {
    switch (getchar()) {
    case 'w': return wanted();
    case 'a': return aside();
    case 'q': _Exit(wanted());
    case '!': return ((char *)malloc(4))[4];
    case 'l':
        for (int turn = 0; turn < 256; turn++)
            wanted();
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def user(new_user):
    user = new_user()
    user.run("ousast", "findings", "--target", user.tree({"shell.c": SHELL}))
    return user


def test_an_edge_is_new_once_even_if_its_input_was_probed_before(user):
    user.probe("a first")
    first, twin = user.probe("a first", "a second", options=["--want", "aside"])
    assert (first["coverage"], first["repeat"], first["new_edges"] > 0, twin["new_edges"]) == ("hit", True, True, 0)
    assert "new edges: 0" in user.run("probe", user.testcase("a third"), "--want", "wanted").stdout


@pytest.mark.parametrize(("text", "want"), [("quit", "wanted"), ("plain", "jit")])
def test_without_counters_coverage_is_unavailable_and_no_miss(user, text, want):
    (one,) = user.probe(text, options=["--want", want])
    assert (one["verdict"], one["coverage"], one["reached"], one["closest"]) == ("clean", "unavailable", None, None)
    assert "coverage unavailable" in user.run("probe", user.testcase(text), "--want", want).stdout


def test_a_function_that_ran_256_times_was_reached(user):
    assert user.probe("loop", options=["--want", "wanted"])[0]["coverage"] == "hit"


@pytest.mark.parametrize(("kind", "allowance", "miss"), [("native", 60, 1), ("js-shell", 25, 0), ("browser", 25, 0)])
def test_behind_a_gate_a_miss_is_free_and_a_crash_still_shows(user, kind, allowance, miss):
    target, record = find_target(None, user.workspace), LaunchRecord(harness="shell")
    with user.settings(f'kind = "{kind}"'), open_probes(target, Sandbox(target.folder / "jobs"), print) as probes:
        context = SessionContext(probes, Finder("agent"), None)
        context.begin(record)

        def cost(text, want, says):
            before = record.probes
            assert says in probe(context, text=f"{text} {kind}", want=want)
            return record.probes - before

        assert cost("miss", "wanted", "MISSED, closest: main") == miss
        assert cost("!", "wanted", "crash heap-buffer-overflow") == 1
        assert cost("quit", "wanted", "coverage unavailable") == 1
        assert cost("no aim", None, "clean") == 1
        record.probes = allowance - 1
        assert cost("w last", "wanted", "budget is spent") == 1
        assert cost("w too many", "wanted", "text: budget") == 0


def test_an_unknown_kind_is_explained(user):
    with user.settings('kind = "js_shell"'):
        assert "Did you mean `js-shell`?" in user.run("probe", user.testcase(""), status=2).stderr
