import json
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider

GUARD = "size < 2 ||"
SUBMIT = Call("submit", why="The name did not fit.")


def edit(condition):
    return Call("edit", file="tag.c", old=GUARD, new=f"{GUARD} {condition} ||")


@pytest.fixture
def fix(owner, found):
    def run(steps, *options, status):
        with ScriptedProvider(lambda messages: steps.pop(0)) as provider:
            model = owner.hire(provider)[1:]
            return owner.json("ousast", "fix", found.id, *model, *options, status=status), provider

    return run


def fates(result):
    return [branch["fate"] for branch in result["branches"]]


def test_a_branch_that_does_not_compile_costs_no_further_call_and_only_such_failures_are_shown_later(fix):
    result, provider = fix([edit("undeclared"), SUBMIT], "--branches", 1, status=1)
    assert (fates(result), provider.bill.calls, result["patch"]) == (["refuted"], 2, None)
    assert result["branches"][0]["why"].startswith("compiles: ")

    result, provider = fix([], "--max-tokens", 10, status=0)
    assert (fates(result), result["stop_reason"], provider.bill.calls) == (["aborted"] * 2, "budget", 0)

    result, provider = fix([Say("No.", "refusal")], "--branches", 1, status=3)
    assert fates(result) == ["aborted"]
    briefing = provider.requests[0]["messages"][1]["content"]
    assert ("undeclared identifier" in briefing, briefing.count("earlier fix failed")) == (True, 1)


def test_the_adversary_kills_one_survivor_and_the_judge_chooses_the_other(owner, found, fix):
    # No fuzzer that starts from a short input comes to this length.
    steps = [edit("(size > 9 && size != 5000)"), SUBMIT, edit("size > 9"), SUBMIT]
    steps += [Call("attack", text="T" * 5000)] * 2 + [Call("conclude", opinion="Sound.")]
    result, _ = fix([*steps, Call("choose", branch="2", why="It bounds the copy.")], status=0)
    assert fates(result) == ["refuted", "chosen"]
    assert result["branches"][0]["why"].startswith("adversary: ")
    tasks = owner.json("plane", "status", "latest")["tasks"]
    assert {row["task"]: row["calls"] for row in tasks} == {"fix": 4, "adversary": 3, "judge": 1}
    copy = shutil.copytree(found.source, owner.folder / "copy")
    subprocess.run(["git", "apply", result["patch"]], cwd=copy, check=True)
    assert "size > 9 ||" in (copy / "tag.c").read_text()


def test_a_resumed_run_pays_for_no_branch_twice(owner, found):
    steps = [edit("undeclared"), SUBMIT, HttpError(401), edit("unknown"), SUBMIT]
    with ScriptedProvider(lambda messages: steps.pop(0)) as provider:
        command = ("ousast", "fix", found.id, *owner.hire(provider)[1:])
        owner.run(*command, status=3)
        result = owner.json(*command, status=1)
    assert (fates(result), provider.bill.calls) == (["refuted"] * 2, 4)
    (kept,) = owner.workspace.glob("output/*/fixes/*.attempts.json")
    assert len(json.loads(kept.read_text())["attempts"]) == 2


def test_the_chosen_patch_holds_only_what_was_checked_and_an_idle_adversary_is_no_check(fix):
    bent = Call("edit", file="tests/one.c", old="!= 3", new="&& 0")
    steps = [edit("size > 9"), bent, SUBMIT, Call("conclude", opinion="Sound."), Call("choose", branch="1", why="Yes.")]
    result, _ = fix(steps, "--branches", 1, status=0)
    assert "+++ b/tests/" not in Path(result["patch"]).read_text()
    assert {one["gate"]: one["outcome"] for one in result["branches"][0]["checks"]}["adversary"] == "not run"
