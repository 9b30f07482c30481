"""What a context holds, and when it is left for a fresh one."""

import re
import shutil

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider
from ousast.agents.session import IDLE_TURNS, TURN_CAP

FILLER = "".join(f"int filler_{number}(int value) {{\n    return value * {number};\n}}\n" for number in range(3000))
GATED = """\
#include <stddef.h>
#include <stdint.h>
#include <string.h>
static char name[8];
int tally(const uint8_t *data, size_t size) {
    uint64_t hash = 7;
    for (size_t at = 0; at < size; at++)
        hash = hash * 1099511628211u ^ data[at];
    if (hash * 31 % 1000000007 * hash == 0x%x) {
        memcpy(name, data, size < 8 ? size : 8);
    }
    return 0;
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return tally(data, size); }
"""
PASSWORD = "sesame"


def gated_source():
    value = 7
    for byte in PASSWORD.encode():
        value = (value * 1099511628211 ^ byte) % 2**64
    return GATED.replace("0x%x", f"{value * 31 % 2**64 % 1000000007 * value % 2**64:#x}u")


@pytest.fixture(scope="module")
def built(new_user):
    user = new_user()
    source = user.tree({"gate.c": gated_source(), "filler.inc": FILLER})
    user.run("probe", user.testcase("x"), "--target", source, "--want", "tally")
    return user.workspace / "output"


@pytest.fixture
def user(user, built):
    shutil.copytree(built, user.workspace / "output", symlinks=True)
    return user


def session(user, script, **options):
    """The ledger's rows and the last request of each context, for one session."""
    contexts = []

    def play(messages):
        contexts[len(contexts) - bool(messages[2:]) :] = [messages]
        return script(len(contexts), sum(message["role"] == "assistant" for message in messages))

    with ScriptedProvider(play, **options) as provider:
        user.run(*user.agents_alone(provider, strategy="frontier"))
    return user.ledger(), contexts


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_no_line_is_sent_twice_and_a_card_is_clean_only_once_its_line_has_run(user):
    clean = Call("close", outcome="clean", why="The copy is capped.")
    steps = [
        Call("read", ref="tally"),
        Call("read", ref="filler.inc:1-9"),
        Call("read", ref="filler.inc:1-12"),
        Call("probe", text="wrong"),
        clean,
        Call("probe", text=PASSWORD),
        clean,
    ]
    (row,), (context,) = session(user, lambda _, turn: steps[turn])
    on_the_card, first, longer, miss, refusal, hit = results(context)
    assert on_the_card == "Already shown above."
    assert "filler_0" in first
    assert longer.splitlines()[1:3] == ["[1-9 shown above]", "10 int filler_3(int value) {"]
    assert "MISSED, closest: tally:" in miss
    assert "No probe has reached gate.c:10" in refusal
    assert ("HIT tally" in hit, row["outcome"]) == (True, "closed")


def test_at_the_turn_cap_a_fresh_context_gets_a_seed_and_may_read_again(user):
    def script(context, turn):
        if context == 1:
            first = [Call("note", text="Suspect the hash."), Call("probe", text="tried")] * (turn == 0)
            return [*first, Call("read", ref=f"filler.inc:{turn + 1}-{turn + 1}")]
        return Say("No.") if turn else Call("read", ref="filler.inc:1-9")

    (capped, last), (old, new) = session(user, script)
    assert [capped[name] for name in ("turns", "turn_capped", "continued")] == [TURN_CAP, True, True]
    assert (last["card"], last["turn_capped"], last["continued"]) == (capped["card"], False, False)
    assert "closes after your next turn" in results(old)[-1]
    for part in ("Note: Suspect the hash.", "Tried: b'tried'", f"filler.inc:1-{TURN_CAP}"):
        assert part in new[1]["content"]
    assert "filler_0" in results(new)[0]


@pytest.mark.parametrize(("cached_input", "rolls_over"), [(0.1, True), (0.001, False)])
def test_a_long_context_is_left_when_a_fresh_one_is_cheaper(user, cached_input, rolls_over):
    def script(context, turn):
        lines = f"{350 * turn + 1}-{350 * turn + 350}"
        return Call("read", ref=f"filler.inc:{lines}") if context == 1 and turn < 20 else Say("No.")

    rows, _ = session(user, script, price={"input": 1.0, "cached_input": cached_input, "output": 4.0})
    assert [row["outcome"] for row in rows] == ["rolled_over"] * rolls_over + ["unfinished"]
    assert not rows[0]["turn_capped"]


def test_a_session_that_learns_nothing_is_warned_and_then_stopped(user):
    (row,), (context,) = session(user, lambda *_: Call("search", pattern="nowhere"))
    assert (row["outcome"], row["turns"]) == ("stalled", IDLE_TURNS + 1)
    assert len([result for result in results(context) if re.search("nothing new", result)]) == 1
