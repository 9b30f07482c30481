import random
import threading
import zlib

import pytest

from benchmarks.scripted_provider import ScriptedProvider, Stall
from benchmarks.scripted_reviewer import ScriptedReviewer

REVIEW = """\
target = "../tree"
model = "scripted"
{top}
[tasks.facts]
[tasks.candidates]
[tasks.hunt-a]
{hunt}
[tasks.hunt-b]
[tasks.hunt-c]
"""
FREE = 'target = "../tree"\n[tasks.facts]\n[tasks.candidates]\n'
ROUTE = '\n\n@app.route("/{0}")\ndef {0}():\n    return os.system("echo {0} " + request.args["word"])\n'
HEAD = "import os\n\nimport stockroom\nfrom flask import Flask, request\n\napp = Flask(__name__)\n"
"""It lacks a dependency, so its leads cannot be proven."""
CALLS = 2 * 4 * 3
"""Two passes over three files, one of which takes two hunts, of three turns each."""


@pytest.fixture
def routes(user):
    files = {"one": 8, "two": 2, "three": 1}
    user.tree({f"{name}.py": HEAD + "".join(ROUTE.format(f"{name}{n}") for n in range(n)) for name, n in files.items()})


def reviewer():
    return ScriptedReviewer(lambda shown: ("bug", "safe")[zlib.crc32(shown.function.encode()) % 2], lambda _: 3)


def command(user, provider, text):
    return "plane", "run", user.tree({"run.toml": text}, "runs") / "run.toml", "--config", provider.config(user.folder)


def outcome(result):
    return sorted(
        (lead["function"], lead["status"]) for part in ("findings", "cleared", "leads") for lead in result[part]
    )


@pytest.fixture
def expected(user, routes):
    with ScriptedProvider(reviewer()) as provider:
        result = user.json(
            *command(user, provider, REVIEW.format(top="", hunt="")), "--workspace", user.folder / "other"
        )
    assert (provider.bill.calls, len(result["findings"] + result["cleared"])) == (CALLS, 11)
    return outcome(result)


def test_a_run_stopped_by_its_budget_resumes_with_a_larger_one_and_pays_nothing_twice(user, expected):
    with ScriptedProvider(reviewer()) as provider:
        limits = (("", "budget = { calls = 4 }"), ("budget = { calls = 17 }", ""), ("", ""))
        results = [user.json(*command(user, provider, REVIEW.format(top=top, hunt=hunt))) for top, hunt in limits]
    assert [result["stop_reason"] for result in results] == ["budget", "budget", "done"]
    assert len({result["run"] for result in results}) == 1
    assert results[1]["leads"]
    assert (outcome(results[-1]), provider.bill.calls) == (expected, CALLS)
    assert user.json("plane", "status")["total"]["usd"] == pytest.approx(provider.bill.usd)


def test_a_run_killed_again_and_again_pays_again_only_for_the_calls_in_flight(user, expected):
    chance, script, lock = random.Random(1), reviewer(), threading.Lock()
    answers_left, stalled = [0], []

    def until_the_kill(messages):
        with lock:
            answers_left[0] -= 1
            return script(messages) if answers_left[0] >= 0 else stalled.append(1) or Stall()

    with ScriptedProvider(until_the_kill) as provider:
        words = command(user, provider, REVIEW.format(top="agents = 1", hunt=""))
        for kills in range(1, 5):
            answers_left[0] = chance.randrange(1, 6)
            with user.start(*words) as process:
                user.wait_for(lambda kills=kills: len(stalled) == kills or process.poll() is not None)
        answers_left[0] = CALLS
        result = user.json(*words)
    assert (outcome(result), provider.bill.calls) == (expected, CALLS + 4)
    assert user.json("plane", "status")["total"]["calls"] == provider.bill.calls


def test_an_audit_leaves_a_run_file_that_repeats_it(user, routes):
    with ScriptedProvider(reviewer()) as provider:
        audit = user.json(*user.hire(provider), "--target", user.folder / "tree", "--max-usd", 2)
        file = user.workspace / "logs/runs" / audit["run"] / "run.toml"
        again = user.json("plane", "run", file, "--config", provider.config(user.folder))
    assert "budget = { usd = 2.0 }" in file.read_text()
    assert (outcome(again), again["usd"], provider.bill.calls) == (outcome(audit), 0, CALLS)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FREE.replace("facts]", 'facts]\nafter = ["candidates"]'), "wait for each other"),
        (REVIEW.format(top="", hunt='after = ["hunt-b"]'), "wait for each other"),
        (FREE + 'after = ["build"]', "not a task of this run"),
        (FREE + "[tasks.hunt]", "Did you mean `hunt-"),
        (FREE + "[tasks.fuzz]", "needs the task `build`"),
        (FREE + "[tasks.triage]", "Give it a `model`"),
        (FREE + 'model = "scripted"', "calls no model"),
        (REVIEW.format(top="", hunt='model = "scriptde"'), "Did you mean `scripted`"),
        (REVIEW.format(top="budget = { usd = -1 }", hunt=""), "budget.usd"),
        (REVIEW.format(top='base_url = "http://127.0.0.1:1"', hunt=""), "not a setting"),
        ('target = "../tree"', "`tasks` is missing"),
    ],
)
def test_a_bad_run_file_is_refused_before_anything_runs(user, routes, text, complaint):
    with ScriptedProvider(pytest.fail) as provider:
        assert complaint in user.run(*command(user, provider, text), status=2).stderr
    assert not (user.workspace / "logs/runs").exists()
