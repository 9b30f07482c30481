import json

import pytest

from benchmarks.scripted_provider import EMBEDDER, Call, HttpError, Say
from ousast.agents.model_plan import ModelPlan
from ousast.learn.scoring import Subject, open_scorer
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.failures import BudgetExhausted
from ousast.models.jobs import ModelJob
from ousast.models.routing import route
from ousast.runs.run import Run
from ousast.workspace import Target, Workspace

EMBEDDED = f'embeddings = "{EMBEDDER}"'


def test_a_program_records_what_it_was_built_from_and_replays_to_the_same_one(compiled, first_compile):
    program = compiled.program
    assert len(program["repositories"]) == 4 + 3
    assert len(program["responses"]) == first_compile.provider.bill.calls == 6 * 3 + 5
    assert set(program["chosen"]["demonstrations"]) < set(program["examples"])
    assert (program["repeat_hit_share"], program["k"]) == (1.0, 5)
    assert "no embeddings are configured" in first_compile.result["similarity"]

    again = json.loads(compiled.replay("compile", "--limit", 3, "--json").stdout)
    assert (again["program"], again["usd"], compiled.provider.requests) == (program, 0, [])


def test_no_example_from_the_candidates_own_repository_reaches_its_prompt(compiled):
    rows = list(compiled.rows(16))
    seen = compiled.program["repositories"]
    unseen = [row for row in rows if row["repository"] not in seen]
    taught = next(
        row for row in rows if row["repository"] in seen and row["code"][:14] not in compiled.program["prefix"]
    )
    # Every held-out repository also appears under its URL and, one function at a time, as a copy in another.
    aliases = [
        row | {"repository": f"git@host:team/{row['repository']}.git", "code": row["code"].replace("x1", "x9")}
        for row in unseen[1::4]
    ]
    vendored = [row | {"repository": seen[0]} for row in unseen[::4]]
    near_copy = taught | {"repository": unseen[0]["repository"], "code": taught["code"] + "\n    return"}
    compiled.add([*aliases, *vendored, near_copy], "more.jsonl")

    result = compiled.learn("evaluate", "--k", 1)

    prompts = list(compiled.prompts())
    assert len(prompts) == result["scored"] >= len(unseen)
    for repository, before in prompts:
        assert repository not in before
        assert repository.removesuffix("x") not in seen
        assert (before.count("## Demonstration"), before.count("## Example"), before.count("## Contrast")) == (4, 4, 2)
    assert len({json.dumps(request["messages"][0]) for request in compiled.provider.requests}) == 1
    assert result["resampled_by"] == "repository"


def test_a_budget_stop_is_partial_and_a_higher_ceiling_pays_only_for_the_rest(compiled):
    words = ("evaluate", "--k", 3, "--limit", 6)
    stopped = compiled.learn(*words, "--max-calls", 14)
    assert (stopped["status"], stopped["stop_reason"], stopped["partial"]) == ("unfinished", "budget", True)
    assert stopped["asked"] < 6
    tasks = compiled.user.json("plane", "status", "latest")["tasks"]
    assert (tasks[-1]["status"], tasks[-1]["calls"]) == ("unfinished", 14)

    done = compiled.learn(*words)
    assert (done["run"], done["scored"], compiled.provider.bill.calls) == (stopped["run"], 6, 18)
    assert done["arms"][0]["usd_per_candidate"] == pytest.approx(compiled.provider.bill.usd / 6, abs=1e-8)
    assert done["arms"][0]["measures"]["auc"]["low"] is None
    assert "Too little data" in done["notes"][0]


def test_refusals_and_malformed_answers_are_no_votes_and_replay_as_such(compiled):
    steps = iter([Say("No.", "refusal"), Call("decide", why="Hm.", verdict="perhaps"), Say("It", "length")])
    compiled.script = lambda messages: next(steps, None) or compiled.reads_well(messages)
    words = ("evaluate", "--k", 1, "--limit", 5)
    live = compiled.learn(*words)
    assert (live["scored"], live["arms"][0]["refused"], live["arms"][0]["malformed"]) == (2, 1, 2)

    replayed = json.loads(compiled.replay(*words, "--json").stdout)
    assert (replayed["arms"], replayed["usd"]) == (live["arms"], 0)
    assert "replay missed" in compiled.replay(*words, "--contrasts", 0, status=3).stderr
    assert compiled.provider.bill.calls == 5


def test_a_comparison_is_paired_and_tells_a_difference_from_noise(compiled):
    def needs_contrasts(messages):
        has_some = "## Contrast" in messages[-1]["content"]
        return compiled.reads_well(messages) if has_some else Call("decide", why="Unsure.", verdict="safe")

    compiled.script = needs_contrasts
    result = compiled.learn("compare", "latest:contrasts=0", "latest", learn="k = 1")
    assert (result["verdict"], result["difference"]["auc"]["value"]) == ("B is better", 0.5)
    said = compiled.replay("compare", "latest", compiled.program["id"][:8], "--k", 1).stdout
    assert "Verdict, by auc: within noise" in said


def test_embeddings_are_billed_under_the_same_ceiling_and_bought_once(compiled):
    words = ("evaluate", "--k", 1, "--limit", 2)
    stopped = compiled.learn(*words, "--max-calls", 2, learn=EMBEDDED)
    assert (stopped["status"], stopped["asked"], len(compiled.provider.embedded)) == ("unfinished", 0, 32)

    done = compiled.learn(*words, learn=EMBEDDED)
    assert len(compiled.provider.embedded) == len(set(compiled.provider.embedded)) == 64
    rows = [row for row in compiled.user.ledger() if row["run"] == done["run"]]
    assert sum(row["calls"] for row in rows if row["task"] == "embed") == 4
    assert sum(row["usd"] for row in rows) == pytest.approx(compiled.provider.bill.usd)
    assert f"embeddings from {EMBEDDER}" in compiled.replay(*words, learn=EMBEDDED).stdout


def test_a_provider_that_fails_leaves_no_program(pupil):
    pupil.add(pupil.rows(1))
    pupil.script = lambda messages: HttpError(400)
    result = pupil.learn("compile", status=3)
    assert (result["program"], result["status"], result["stop_reason"]) == (None, "unfinished", "provider")


def test_the_scorer_votes_under_the_job_of_scoring(compiled, monkeypatch, tmp_path):
    monkeypatch.setenv("SCRIPTED_KEY", "test-key")
    workspace, config = Workspace(compiled.user.workspace), load_config(compiled.config(f"k = 3\n{EMBEDDED}"))
    assert open_scorer(Workspace(tmp_path / "empty"), config) is None
    scorer = open_scorer(workspace, config)
    verdicts = iter(["flawed", "safe", "flawed"])
    compiled.script = lambda messages: Call("decide", why="So.", verdict=next(verdicts))
    routes = route(config, "scripted", Ceiling(calls=8), [ModelJob.SCORE])
    model_plan = ModelPlan(routes._replace(tasks={**routes.tasks, **scorer.assignments}), 1, None)
    target = Target(workspace, "repo3", tmp_path)
    subject = Subject(target, "shell-call", "CWE-78", "def run(repo3x1_in):\n    shell(raw(repo3x1_in))", 1)

    with Run(workspace, "funnel") as run, model_plan.client(target, run, print) as client:
        assert scorer.score(client, subject) == scorer.score(client, subject) == 2 / 3
        with pytest.raises(BudgetExhausted):
            scorer.score(client, subject._replace(line_offset=0))

    question = compiled.provider.requests[0]["messages"][-1]["content"]
    assert "## Example from the same repository: command-injection" in question
    assert question.endswith("## Candidate: command-injection\n| def run(repo3x1_in):\n>     shell(raw(repo3x1_in))")
