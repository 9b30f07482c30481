import json

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import Say, ScriptedProvider
from ousast.models.billing import Bill, Ceiling, Tokens
from ousast.models.ledger import LaunchRecord
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.workspace import Workspace


def test_the_table_equals_the_providers_bill(user):
    with (
        ScriptedProvider(lambda _: Say("Done.")) as provider,
        open_rig(user.workspace, provider.config(user.folder), Ceiling(1)) as rig,
    ):
        run = rig.run

        def agents():
            return rig.ask() and rig.ask() and TaskStatus.DONE

        run.execute([Task("fuzz", lambda: TaskStatus.DONE), Task("agents", agents, model="scripted")], pytest.fail)
        run.finish("iterations", resumable=False)
    bill = provider.bill
    figures = {"calls": 2, "prompt": bill.input + bill.cached_input, "cache_hit": bill.cached_input}
    figures |= {"output": bill.output, "usd": pytest.approx(bill.usd), "estimated": False}
    status = user.json("plane", "status", run.id)
    assert status["tasks"] == [
        {"task": "fuzz", "model": None, "status": "done", **dict.fromkeys(figures, 0)},
        {"task": "agents", "model": "scripted", "status": "done", **figures},
    ]
    assert (status["models"], status["total"]) == ([{"model": "scripted", **figures}], figures)
    assert json.loads((run.folder / "attribution.json").read_text()) == status


def test_unknown_values_make_sums_unknown_and_estimates_are_marked(user):
    bills = {
        "priced": Bill.of_call(Tokens(1000, 200, 0, 30), 0.5, estimated=True),
        "local": Bill.of_call(Tokens(50, None, None, 5), None),
    }
    with Run(Workspace(user.workspace), "key") as run:
        for model, bill in bills.items():
            launch = run.ledger.open_launch(f"ask-{model}", 7, "launch", "openai-chat", model)
            run.ledger.settle(run.ledger.reserve(launch, LaunchRecord(), bill), bill, None)
            run.ledger.close_launch(launch, LaunchRecord())
    lines = [" ".join(line.split()) for line in user.run("plane", "status", "--units").stdout.splitlines()]
    assert "#2 agent 7 local done 1 50 n/a 5 n/a" in lines
    assert "subtotal priced 1 ~1,200 ~200 ~30 ~0.500000" in lines
    assert "total 2 ~1,250 n/a ~35 n/a" in lines


def test_a_missing_run_gets_one_clear_message(user):
    assert "There is no run in" in user.run("plane", "status", status=2).stderr
    assert not any(user.workspace.iterdir())
    with Run(Workspace(user.workspace), "key") as run:
        assert run.id in user.run("plane", "status", "../nope", status=2).stderr
