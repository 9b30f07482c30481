import json

import pytest

from ousast.models.billing import Bill, Tokens
from ousast.models.ledger import LaunchRecord
from ousast.runs.run import Run
from ousast.workspace import Workspace


def row(run="one", task="agents", model="big", usd=1.0, cached=0, output=100, **more):
    tokens = {"input": 1000, "cached_input": cached, "cache_write": 0, "output": output, "reasoning": None}
    fields = {"run": run, "task": task, "agent": "agent-1", "model": model, "calls": 2, "tokens": tokens, "usd": usd}
    return json.dumps(fields | {"testcases": 1, "cache_saved_usd": usd and usd / 2} | more) + "\n"


def cost(user, *rows):
    user.tree({"logs/index.jsonl": "".join(rows)}, "workspace")
    return user.json("ousast", "cost")


def dollars(lines):
    return {line["name"]: line["usd"] for line in lines}


def test_spend_by_run_model_stage_and_finding(user):
    result = cost(
        user,
        row(card="a"),
        row(card="b", usd=2.0),
        row("two", card="a", findings=["f1"], usd=4.0),
        row("two", "verify", "small", 0.5, findings=["f1"], estimated=True),
    )
    assert dollars(result["runs"]) == {"one": 3, "two": 4.5}
    assert dollars(result["models"]) == {"big": 7, "small": 0.5}
    assert dollars(result["stages"]) == {"agents": 7, "verify": 0.5}
    assert dollars(result["findings"]) == {"f1": 5.5, "(none)": 2}
    assert (result["total"]["cache_saved_usd"], result["warnings"]) == (3.75, [])
    lines = [" ".join(line.split()) for line in user.run("ousast", "cost", "latest").stdout.splitlines()]
    assert {"big 2 1,000 0 100 4.000000 2.000000", "total 4 ~2,000 ~0 ~200 ~4.500000 ~2.250000"} <= set(lines)
    assert "no launch of the run" in user.run("ousast", "cost", "three", status=2).stderr


def test_findings_share_a_launch_and_a_vote_that_lost_is_no_finding(user):
    result = cost(user, row(findings=["f1", "f2"], output=101), row(task="hunt-a", findings=["outvoted"]))
    assert [(line["name"], line["usd"], line["output"]) for line in result["findings"]] == [
        ("f1", 0.5, 51),
        ("f2", 0.5, 50),
        ("(none)", 1, 100),
    ]


def test_an_unpriced_model_makes_its_sums_unknown(user):
    result = cost(user, row(), row(model="local", usd=None))
    assert (dollars(result["models"]), result["total"]["usd"]) == ({"big": 1, "local": None}, None)


@pytest.mark.parametrize(
    ("rows", "sign"),
    [
        ([row(cached=size) for size in (9_000, 11_000, 40_000, 90_000)], "cached input rose from 10,000 to 65,000"),
        ([row(cached=size, output=size // 50) for size in (9_000, 11_000, 40_000, 90_000)], None),
        ([row(output=30_000, testcases=2)], "30,000 output tokens gave 2 testcases"),
        ([row(output=30_000, testcases=40)], None),
        ([row(output=30_000, estimated=True)], None),
        ([row(), row()[:50] + "\n", "[]\n"], "2 lines of index.jsonl cannot be read"),
    ],
)
def test_warnings(user, rows, sign):
    assert [sign in warning for warning in cost(user, *rows)["warnings"]] == ([True] if sign else [])


def test_a_launch_that_has_no_row_yet_is_on_the_bill(user):
    assert "No model has been called" in user.run("ousast", "cost").stdout
    with Run(Workspace(user.workspace), "key") as run:
        launch = run.ledger.open_launch("agents", "agent-1", "launch", "openai-chat", "big")
        run.ledger.reserve(launch, LaunchRecord(), Bill.of_call(Tokens(10), 0.25, estimated=True))
        total = user.json("ousast", "cost")["total"]
    assert (total["usd"], total["estimated"]) == (0.25, True)
