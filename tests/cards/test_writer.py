import pytest

from ousast.cards.cards import Cards
from ousast.cards.closing import Closings
from ousast.cards.strategy import Strategy
from ousast.cards.writer import CardWriter
from ousast.findings.probes import open_probes
from ousast.sandbox.local import Sandbox
from ousast.storage import digest
from ousast.workspace import find_target

PROGRAM = """\
#include <stdio.h>
#include <string.h>
#define SEAL 0x5f
static char kept[8];

static int sum(const char *text) { return text[0] + text[1]; }

static void keep(const char *text) {
    strcpy(kept, text);
}

static void greet(void) { puts("hello"); }

static void never_called(const char *text) { strcpy(kept, text); }

static void dispatch(const char *text) {
    if (text[0] == 'g')
        greet();
    if (sum(text) != SEAL)
        return;
    keep(text);
}

int main(void) {
    char text[64] = "";
    fread(text, 1, 63, stdin);
    dispatch(text);
}
"""


@pytest.fixture
def cards_after(user):
    """Takes an input for the fuzzer's only new find, and returns the open cards, the best first."""
    target = find_target(str(user.tree({"tool.c": PROGRAM})), user.workspace)
    with open_probes(target, Sandbox(target.folder / "jobs"), print) as probes:
        coverage, cards = probes.runner.coverage, Cards(probes.board)
        writer = CardWriter([probes])

        def write(data):
            (execution,) = probes.runner.survey([data], probes.runner.harnesses[0])
            probes.runner.corpus.share(data)
            coverage.record(execution.harness, {digest(data): execution.hits})
            writer.refresh()
            claimed = list(filter(None, (cards.claim(f"agent-{number}") for number in range(9))))
            cards.start_run()
            return claimed

        yield write


def test_cards_name_the_guard_that_stops_the_fuzzer_until_it_gets_past(cards_after):
    best, second, *rest = cards_after(b"xy")
    assert {one.kind for one in rest} <= {"review"}
    assert [(one.kind, one.function) for one in (best, second)] == [
        ("frontier", "keep"),
        ("frontier", "greet"),
    ]
    for part in (
        "runs `tool <input`",
        "Path: main > dispatch > keep",
        "19 must be false: sum(text) != SEAL",
        "b'xy'",
        "9     strcpy(kept, text);",
        "return text[0] + text[1];",
        "#define SEAL 0x5f",
    ):
        assert part in best.brief

    greet, *reviews = cards_after(b"/0")
    (keep,) = (one for one in reviews if one.function == "keep")
    assert (greet.id, keep.id, keep.kind) == (second.id, best.id, "review")
    assert "return text[0] + text[1];" in keep.brief


def test_a_closed_card_comes_back_when_a_callee_changes(user):
    def claim_and_close(program):
        target = find_target(str(user.tree({"tool.c": program})), user.workspace)
        with open_probes(target, Sandbox(target.folder / "jobs"), print) as probes:
            (execution,) = probes.runner.survey([b"xy"], probes.runner.harnesses[0])
            probes.runner.coverage.record(execution.harness, {"xy": execution.hits})
            closed = {}
            for _ in range(2):
                CardWriter([probes], Strategy.FRONTIER).refresh()
                while card := Cards(probes.board).claim("user"):
                    assert card.strategy == "frontier"
                    assert card.function not in closed
                    closed[card.function] = card.id
                    Closings(probes.board).close("user", "unreachable", "No input can get here.")
            return closed

    program = PROGRAM.replace('puts("hello");', 'sum("hello");')
    before = claim_and_close(program)
    assert before["greet"] == digest("tool.c", 'static void greet(void) { sum("hello"); }')[:8]
    assert claim_and_close(program.replace("text[0] + text[1]", "text[1] + text[0]")) == {"greet": before["greet"]}
