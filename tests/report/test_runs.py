import json
import subprocess
from types import SimpleNamespace

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer
from ousast.models.ledger import Spend
from ousast.report.page import charts
from ousast.report.recorder import MOST_SAMPLES, Recorder

HEAD = "import os, stockroom\nfrom flask import Flask, request\napp = Flask(__name__)\n"


def view(name):
    return f'\n@app.route("/{name}")\ndef {name}():\n    return os.system("{name} " + request.args["host"])\n'


def audit(user, *options, status=0, script=None):
    with ScriptedProvider(script or ScriptedReviewer(lambda shown: "bug")) as provider:
        return user.json(*user.hire(provider), "--target", user.folder / "tree", *options, status=status)


def sarif_run(user):
    return json.loads(user.run("ousast", "report", "--format", "sarif").stdout)["runs"][0]


def commit(tree):
    for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "first"]):
        subprocess.run(["git", *words], cwd=tree, check=True, capture_output=True)


@pytest.fixture
def app(user):
    return user.tree({"app.py": HEAD + view("ping") + view("dig")})


def test_findings_are_new_known_or_fixed_and_only_standing_ones_fail(user, app):
    ids = {item["function"]: item["id"] for item in audit(user, "--fail-on", "high", status=1)["findings"]}
    user.tree({"app.py": HEAD + view("trace").replace("host", "goal") + view("ping")})
    second = audit(user)
    ids |= {item["function"]: item["id"] for item in second["findings"]}
    assert second["since_last_run"] == {"new": [ids["trace"]], "known": [ids["ping"]], "fixed": [ids["dig"]]}
    assert "Since the last run: 1 new, 1 known, 1 fixed" in user.run("ousast", "findings").stdout
    assert sarif_run(user)["invocations"][0]["executionSuccessful"]
    for name in ("trace", "ping"):
        user.run("ousast", "dismiss", ids[name], "--why", "Admins only.")
    audit(user, "--fail-on", "low")


def test_a_review_that_was_cut_short_is_a_gap_that_no_setting_accepts(user, app):
    user.run("audit", "--target", app)
    (user.workspace / "output/tree/target.toml").write_text("min_coverage = 0")
    user.run("audit", "--fail-on", "low")
    assert "Leads left unreviewed: 2." in audit(user, "--fail-on", "low", "--max-tokens", 50, status=3)["unexamined"]
    (invocation,) = sarif_run(user)["invocations"]
    assert invocation["executionSuccessful"]
    assert "Leads left unreviewed: 2." in str(invocation["toolExecutionNotifications"])


def test_a_change_answers_only_for_what_it_touches(user, app, plant):
    core = "def main():\n    old()\n    parse()\ndef old():\n    pass\ndef parse():\n    {}\ndef helper():\n    pass\n"
    commit(user.tree({"core.py": core.format("pass")}))
    audit(user)
    user.tree({"core.py": core.format("helper()")})
    plant(app).crash("aaaa", "core.py", 5, "old", callers=["main"])
    audit(user, "--since", "HEAD", "--fail-on", "high")
    plant(app).crash("bbbb", "core.py", 9, "helper", callers=["parse", "main"])
    audit(user, "--since", "HEAD", "--fail-on", "high", status=1)


def test_a_report_is_made_in_the_middle_of_a_run_and_a_lost_page_loses_no_audit(user, app):
    pages = []

    def look_then_judge(shown):
        if not pages:
            pages.append(user.run("ousast", "report").stdout)
            (user.workspace / "output/tree/report.html").mkdir(exist_ok=True)
        return "bug"

    result = audit(user, script=ScriptedReviewer(look_then_judge))
    assert "is still under way" in pages[0]
    assert "≥0" in pages[0]
    assert (len(result["findings"]), result["report"]) == (2, None)


def test_a_long_night_is_kept_in_few_samples_spread_over_all_of_it(tmp_path):
    recorder = Recorder(SimpleNamespace(folder=tmp_path), None, is_replay=False)
    results = SimpleNamespace(scope=None, before=[])
    for seconds in range(0, 8 * 3600 + 1, 30):
        spend = Spend(1, seconds, seconds / 10_000, False)
        state = SimpleNamespace(elapsed=seconds, edges=7, spend=spend, results=results, bill="", harnesses=[], notes=[])
        state.target, state.stop_reason = SimpleNamespace(name="tree"), None
        samples = recorder.journal(state).samples
    assert (len(samples), samples[0].seconds) == (MOST_SAMPLES, 0)
    assert 3 * 3600 < samples[MOST_SAMPLES // 2].seconds < 5 * 3600
    assert [chart.highest for chart in charts(samples)] == ["7 edges", "$2.8800", "28,800"]
