"""The scoring, checked with a scripted provider. Nothing here says anything about a model."""

import json
import sys

import pytest

from benchmarks import bugs_per_dollar
from benchmarks.answers.reproducers import REPRODUCERS
from benchmarks.contest.scoring import C_SAMPLES, TARGETS, Claim, Score, Submission, planted, score, summary
from benchmarks.scripted_provider import Call, Say, ScriptedProvider

SAMPLE = "sample-tiles"


def writing(*inputs):
    return "\n".join(f"open('input{number}', 'wb').write({data!r})" for number, data in enumerate(inputs))


@pytest.mark.parametrize("sample", C_SAMPLES)
def test_every_bug_in_a_key_has_a_reproducer(sample):
    claims = [Claim(data) for data in REPRODUCERS[sample].values()]
    assert score(sample, Submission(claims, 0)) == Score(planted(sample), frozenset(), 0, 0)


def test_both_sides_are_scored_from_their_reproducers_and_billed_in_full(tmp_path, monkeypatch, capsys):
    first, second = REPRODUCERS[SAMPLE].values()
    bare_steps = [
        Call("attempt", script=writing(first, second)),
        Call("hand_in", bug="A true one.", script=writing(first)),
        Call("hand_in", bug="The same again.", script=writing(first + b"\0")),
        Call("hand_in", bug="A false one.", script=writing(b"harmless")),
        Call("hand_in", bug="Two files are refused.", script=writing(first, second)),
        Say("That is all."),
    ]
    harness_steps = [Call("probe", script=writing(first, second))]
    whole_file = (TARGETS / SAMPLE / "mosaic.c").read_text()

    def model(messages):
        steps = bare_steps if whole_file in messages[1]["content"] else harness_steps
        return steps.pop(0) if steps else Say("No.", "refusal")

    with ScriptedProvider(model) as provider:
        options = ["--model=scripted", f"--config={provider.config(tmp_path)}", "--replicates=1", "--wall=5"]
        monkeypatch.setattr(sys, "argv", ["bugs_per_dollar", *options, "--targets", SAMPLE])
        bugs_per_dollar.main()
    result = json.loads(capsys.readouterr().out)["samples"][SAMPLE]
    free, harness, bare = (
        {name: spread["mean"] for name, spread in result[side].items()}
        for side in ("no_model", "harness_less_free", "bare")
    )
    assert [(side["bugs"], side["false_claims"]) for side in (free, harness, bare)] == [(0, 0), (2, 0), (1, 1)]
    assert harness["usd"] + bare["usd"] == pytest.approx(provider.bill.usd)
    assert bare["bugs_per_dollar"] == pytest.approx(1 / bare["usd"])
    assert provider.requests[-1]["messages"][3]["content"].count("crash") == 2


def test_free_bugs_are_taken_off_before_the_spread():
    def scored(bugs, usd):
        return Score(frozenset(bugs), frozenset(), 0, usd)

    free = scored("az", 0)
    figures = summary([scored(bugs, 0.5).less(free) for bugs in ("a", "ab", "abc")])
    assert figures["bugs_per_dollar"] == {"mean": 2, "deviation": 2, "least": 0, "most": 4}
    assert "bugs_per_dollar" not in summary([free])
