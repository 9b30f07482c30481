from contextlib import suppress

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider, Thinking
from ousast.errors import Cancelled
from ousast.models.billing import Ceiling
from ousast.models.failures import ProviderError


def decide(test, text="Is it sound?"):
    with suppress(ProviderError), test.client.launch("verify", "verifier", kind="decision") as launch:
        return launch.ask(test.conversation(text))


def test_a_decision_is_paid_for_once(rig):
    test = rig(Call("read", ref="a"), Say("Other."))
    assert decide(test) == decide(test)
    assert decide(test, "And this?").text == "Other."
    assert [(row["calls"], row["reused_calls"], row["usd"] > 0) for row in test.rows()] == [
        (1, 0, True),
        (0, 1, False),
        (1, 0, True),
    ]


@pytest.mark.parametrize("step", [Say("No.", "refusal"), Say("Half of", "length"), HttpError(400)])
def test_refusals_and_errors_are_not_cached(rig, step):
    test = rig(step, Say("Yes."))
    decide(test)
    assert decide(test).text == "Yes."


def test_a_new_attempt_is_a_new_sample(rig):
    test = rig(Say("Nothing."), Say("A bug."))
    assert [test.ask().text, test.ask().text] == ["Nothing.", "A bug."]
    assert [row["sample"] for row in test.rows()] == [0, 1]


@pytest.mark.parametrize("resumed", [True, False])
def test_an_interrupted_session_gets_its_replies_back_only_within_its_own_run(tmp_path, resumed):
    def two_turns(rig):
        with suppress(Cancelled), rig.launch() as launch:
            conversation = rig.conversation()
            for _ in range(2):
                conversation.add_tool_result(launch.ask(conversation).tool_calls[0], "int main;")
            raise Cancelled

    with ScriptedProvider(lambda _: Thinking("Hm.", Call("read", ref="main")), "anthropic") as provider:
        for _ in range(2):
            with open_rig(tmp_path, provider.config(tmp_path), Ceiling()) as rig:
                two_turns(rig)
                rig.run.finish("interrupted", resumable=resumed)
    assert provider.bill.calls == (2 if resumed else 4)
