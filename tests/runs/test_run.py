import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.scripted_provider import Say, ScriptedProvider, Stall
from ousast.errors import Cancelled, CannotRun, UsageError
from ousast.models.ledger import MIGRATIONS, LaunchRecord, Ledger
from ousast.runs.attribution import attribution
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.storage import Database
from ousast.workspace import Workspace

DOOMED = """
import sys
from pathlib import Path
from benchmarks.rig import open_rig
from ousast.models.billing import Ceiling
from ousast.runs import run
from ousast.runs.task import Task

def work():
    conversation = rig.conversation()
    with rig.launch() as launch:
        while True:
            launch.ask(conversation)
            conversation.add_user("Go on.")

run.SAVE_SECONDS = 0.02
with open_rig(Path(sys.argv[1]), Path(sys.argv[2]), Ceiling(1)) as rig:
    rig.run.execute([Task("agents", work, model="scripted")], rig.client.cancel)
"""


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def statuses(workspace):
    return {row["task"]: row["status"] for row in attribution(workspace, "latest")["tasks"]}


def rows(workspace):
    return [json.loads(line) for line in (workspace.logs / "index.jsonl").read_text().splitlines()]


def done():
    return TaskStatus.DONE


def fail(error):
    raise error


def test_tasks_run_side_by_side_once_those_before_them_have_ended(workspace):
    together, order = threading.Barrier(2, timeout=10), []

    def task(name, work, *after):
        return Task(name, lambda: order.append(name) or work(), after)

    def meet():
        together.wait()
        return TaskStatus.DONE

    with Run(workspace, "key") as run:
        tasks = [task("report", done, "fuzz", "agents"), task("fuzz", meet, "build")]
        tasks += [task("agents", meet, "build"), task("build", lambda: fail(Cancelled()))]
        run.execute(tasks, pytest.fail)
    assert (order[0], order[-1]) == ("build", "report")
    assert statuses(workspace) == {"report": "done", "fuzz": "done", "agents": "done", "build": "unfinished"}


def test_a_failure_stops_the_rest_and_is_raised_after_them(workspace):
    stop, stops = threading.Event(), []
    tasks = [
        Task("build", lambda: fail(CannotRun("first"))),
        Task("facts", lambda: stop.wait(10) and fail(ValueError("second"))),
        Task("fuzz", lambda: stop.wait(10) and TaskStatus.UNFINISHED),
        Task("agents", done, after=("fuzz",)),
    ]
    with pytest.raises(CannotRun, match="first"), Run(workspace, "key") as run:
        run.execute(tasks, lambda: stops.append(stop.set()))
    assert len(stops) == 1
    assert statuses(workspace) == {
        "build": "failed",
        "facts": "failed",
        "fuzz": "unfinished",
        "agents": "pending",
    }
    assert attribution(workspace, run.id)["status"] == "error"


def test_signal_handlers_run_while_tasks_do(workspace):
    handled = threading.Event()

    def work():
        signal.raise_signal(signal.SIGUSR1)
        return TaskStatus.DONE if handled.wait(2) else TaskStatus.FAILED

    before = signal.signal(signal.SIGUSR1, lambda *_: handled.set())
    try:
        with Run(workspace, "key") as run:
            run.execute([Task("fuzz", work)], pytest.fail)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert statuses(workspace) == {"fuzz": "done"}


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ([("b", "c"), ("c", "b")], "wait for each other"),
        ([("b", "z")], "not a task"),
        ([("a", "a")], "Two tasks"),
    ],
)
def test_a_bad_graph_is_refused_before_anything_runs(workspace, more, complaint):
    tasks = [Task("a", pytest.fail), *(Task(name, pytest.fail, (after,)) for name, after in more)]
    with Run(workspace, "key") as run, pytest.raises(UsageError, match=complaint):
        run.execute(tasks, pytest.fail)


def test_only_an_interrupted_run_with_the_same_key_resumes(workspace):
    with Run(workspace, "key") as first:
        time.sleep(0.05)
    with Run(workspace, "other") as other:
        assert not other.resumed
    with Run(workspace, "key") as again:
        assert (again.id, again.resumed) == (first.id, True)
        assert again.elapsed_before >= 0.05
        again.finish("wall", resumable=False)
    assert attribution(workspace, "latest") == json.loads((first.folder / "attribution.json").read_text())
    assert attribution(workspace, "latest")["status"] == "wall"
    with Run(workspace, "key") as fresh:
        assert (fresh.resumed, fresh.elapsed_before) == (False, 0)
    assert first.id < other.id < fresh.id


def test_a_killed_run_resumes_with_its_spend_its_clock_and_one_row(workspace, tmp_path):
    with ScriptedProvider(lambda messages: Say("Hm.") if len(messages) < 3 else Stall()) as provider:
        command = [sys.executable, "-c", DOOMED, tmp_path, provider.config(tmp_path)]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
            try:
                while provider.bill.calls < 2 and process.poll() is None:
                    time.sleep(0.02)
                time.sleep(0.1)
                live = attribution(workspace, "latest")
                with pytest.raises(CannotRun, match="another process"):
                    Run(workspace, "rig")
            finally:
                os.kill(process.pid, signal.SIGKILL)
    assert (live["status"], live["tasks"][0]["status"]) == ("running", "running")
    assert (live["total"]["calls"], live["total"]["estimated"]) == (1, False)
    dead = attribution(workspace, "latest")
    assert (dead["status"], dead["tasks"][0]["status"], dead["total"]["calls"]) == ("killed", "unfinished", 2)
    for _ in range(2):
        with Run(workspace, "rig") as run:
            spent = run.ledger.spent()
            assert run.resumed
            assert run.elapsed_before > 0
            assert (spent.calls, spent.usd, spent.estimated) == (2, dead["total"]["usd"], True)
            assert spent.usd > provider.bill.usd
    (row,) = rows(workspace)
    assert (row["outcome"], row["turns"], row["calls"], row["usd"]) == ("interrupted", 1, 2, spent.usd)


def test_dying_just_after_writing_a_row_does_not_double_it(workspace, monkeypatch):
    with Run(workspace, "key") as run, monkeypatch.context() as patch:
        patch.setattr(Ledger, "_mark_written", lambda *_: None)
        run.ledger.close_launch(run.ledger.open_launch("agents", 1, "launch", "api", "model"), LaunchRecord())
    with Run(workspace, "key"):
        assert [row["outcome"] for row in rows(workspace)] == ["done"]


def test_a_journal_of_the_first_format_opens_whole(workspace):
    with closing(Database(workspace.logs / "runs/old/ledger.sqlite", MIGRATIONS[:1])) as journal:
        record = json.dumps({"turns": 1, "outcome": "closed"})
        journal.rows("INSERT INTO launches VALUES (1, 'agents', 1, 'launch', 'api', 'm', '', 'm', ?, 1)", record)
        journal.rows("INSERT INTO calls VALUES (1, 1, '[1, 30, [10, 20, null, 5, 0], 3.2e-05, false]', 1)")
    with closing(Ledger(workspace, "old")) as ledger:
        (unit,) = ledger.units(with_unsettled=True)
    assert (unit.record.outcome, unit.bill) == ("closed", (1, 30, (10, 20, None, 5, 0), 3.2e-05, False, None))
