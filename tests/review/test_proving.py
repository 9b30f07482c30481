import json
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from benchmarks.scripted_provider import Call, ScriptedProvider
from benchmarks.scripted_reviewer import shown_in

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed.")

FASTAPI = """\
import os
import shlex

from fastapi import APIRouter
from pydantic import BaseModel

router = APIRouter(prefix="/jobs")


class Job(BaseModel):
    title: str


@router.get("/{name}")
def show(name: str):
    return os.system(name)


@router.post("/")
async def add(job: Job):
    return eval(job.title)


@router.delete("/{name}")
def remove(name: str):
    return os.system("echo " + shlex.quote(name))
"""
EXPRESS = """\
const { exec, execFile } = require("child_process");
const express = require("express");
const app = express();
app.use(express.json());
app.get("/hosts/:name", (req, res) => {
  exec(req.params.name, () => res.end());
});
app.post("/sums", (req, res) => {
  const { sum } = req.body;
  res.json(eval(sum));
});
app.get("/echo", (req, res) => {
  execFile("echo", [req.query.word], () => res.end());
});
app.listen(3000);
"""
GATED = """\
import os


def announce(line):
    if line.startswith("to all: "):
        os.system("echo " + line)


def whisper(line):
    if line.isalnum():
        os.system("echo " + line)
"""


def answers(sample):
    return json.loads((BENCHMARKS / f"answers/{sample}.json").read_text())


def bugs(items):
    return sorted((item["function"], item["kind"]) for item in items)


def audit(user, source, environment=None):
    if environment:
        user.tree({f"output/{source.name}/target.toml": f'[runner]\nenvironment = ["{environment}"]\n'}, "workspace")
    result = user.json("audit", "--target", source)
    assert {finding["status"] for finding in result["findings"]} == {"confirmed"}
    return result


def check_bundles(user, result, source):
    for finding in result["findings"]:
        assert user.reproduce(finding["bundle"], source).returncode == 1, finding
    listed = {(lead["function"].rpartition(":")[2], lead["kind"]) for lead in result["leads"]}
    assert not listed & set(bugs(result["findings"]))
    assert not result["rejected"]


def test_the_python_sample_without_flask_and_then_mended(user):
    source = shutil.copytree(BENCHMARKS / "targets/sample-python", user.folder / "sample")
    venv.create(user.folder / "bare", symlinks=True)
    result = audit(user, source, user.folder / "bare")
    assert bugs(result["findings"]) == bugs(answers("sample-python")["injections"])
    (obstacle,) = result["obstacles"]
    assert "needs flask" in obstacle["what"]
    assert "ousast install" in obstacle["remedy"]
    check_bundles(user, result, source)

    file = source / "helpdesk/diagnostics.py"
    file.write_text(file.read_text().replace("-c 1 {machine}", "-c 1 {shlex.quote(machine)}"))
    (bundle,) = (one["bundle"] for one in result["findings"] if one["function"] == "is_reachable")
    assert user.reproduce(bundle, source).returncode == 0
    assert bugs(user.json("audit")["fixed"]) == [("is_reachable", "command-injection")]


@needs_node
def test_the_node_sample(user):
    source = BENCHMARKS / "targets/sample-node"
    result = audit(user, source)
    assert bugs(result["findings"]) == bugs(answers("sample-node")["injections"])
    check_bundles(user, result, source)


def test_routes_of_flask_and_fastapi(user):
    source = user.tree(
        {"web.py": (BENCHMARKS / "targets/sample-python/helpdesk/web.py").read_text(), "api.py": FASTAPI}
    )
    expected = [*bugs(answers("sample-python")["with_flask"]), ("show", "command-injection"), ("add", "code-injection")]
    assert bugs(audit(user, source, sys.prefix)["findings"]) == sorted(expected)


@pytest.mark.skipif("OUSAST_TEST_EXPRESS" not in os.environ, reason="Name a node_modules folder that holds Express.")
def test_routes_of_express(user):
    result = audit(user, user.tree({"app.js": EXPRESS}), os.environ["OUSAST_TEST_EXPRESS"])
    assert {one["line"]: one["kind"] for one in result["findings"]} == {6: "command-injection", 10: "code-injection"}
    assert all(lead["line"] == 13 for lead in result["leads"])


def test_a_hunts_proof_ends_the_review_of_its_lead(user):
    asked = []

    def script(messages):
        shown = {one.function: one for one in shown_in(messages[1]["content"])}
        if messages[-1]["role"] != "tool":
            asked.append(sorted(shown))
            if "announce" in shown:
                return Call("probe", testcase="import radio\nradio.announce('to all: ; ousastmarker')")
        safe = shown["whisper"]
        return Call("verdict", candidate=safe.number, why="It is checked.", cite=safe.citation, opinion="safe")

    source = user.tree({"radio.py": GATED})
    with ScriptedProvider(script) as provider:
        results = [user.json(*user.hire(provider), "--target", source) for _ in range(2)]
    assert asked == [["announce", "whisper"], ["whisper"]]
    for result in results:
        assert [(one["function"], one["status"]) for one in result["findings"]] == [("announce", "confirmed")]
        assert (result["leads"], bugs(result["cleared"])) == ([], [("whisper", "command-injection")])
