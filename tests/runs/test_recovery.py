"""What a kill, a power cut or a full disk leaves of the ledger, and what the next Run makes of it."""

import json
import resource
import sqlite3
import threading
from contextlib import closing

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import Say, ScriptedProvider
from ousast.errors import Cancelled
from ousast.models import ledger
from ousast.models.billing import Bill, Ceiling, Tokens
from ousast.models.ledger import LaunchRecord, index_file
from ousast.report.cost import cost
from ousast.runs.run import Run
from ousast.runs.task import Graph, Task, TaskStatus
from ousast.workspace import Workspace


def launch_in(run):
    launch = run.ledger.open_launch("agents", "agent-1", "launch", "openai-chat", "scripted")
    run.ledger.reserve(launch, LaunchRecord(), Bill.of_call(Tokens(input=10, output=5), 0.25, estimated=True))
    return launch


def rows(workspace):
    lines = index_file(workspace).read_text().splitlines()
    return [(row["launch"], row["outcome"], row["usd"]) for row in map(json.loads, lines)]


def test_a_run_that_is_never_resumed_is_on_the_bill_and_gets_its_rows_from_the_next(tmp_path):
    workspace = Workspace(tmp_path)
    with Run(workspace, "first") as run:
        launch_in(run)
        run.finish("error", resumable=True)
    assert cost(workspace, None)["total"]["usd"] == 0.25
    with Run(workspace, "live") as live:
        launch_in(live)
        with Run(workspace, "another"):
            assert rows(workspace) == [(1, "interrupted", 0.25)]


def test_a_damaged_ledger_blocks_no_other_run(tmp_path):
    with Run(Workspace(tmp_path), "first") as run:
        launch_in(run)
        run.finish("error", resumable=True)
    whole = (ledger := run.folder / "ledger.sqlite").read_bytes()
    ledger.write_bytes(whole[:4096].ljust(len(whole), b"\xff"))
    with Run(Workspace(tmp_path), "another") as another:
        assert another.id != run.id


@pytest.mark.parametrize("lost", [1, 2, 300])
def test_a_torn_row_is_written_again_once(tmp_path, lost):
    workspace = Workspace(tmp_path)
    with Run(workspace, "first") as run:
        for _ in range(2):
            run.ledger.close_launch(launch_in(run), LaunchRecord(outcome="closed"))
        run.finish("wall", resumable=False)
    index_file(workspace).write_bytes(index_file(workspace).read_bytes()[:-lost])
    with Run(workspace, "another"):
        assert rows(workspace) == [(1, "closed", 0.25), (2, "closed", 0.25)]


def test_a_row_that_does_not_fit_leaves_nothing_of_itself(tmp_path):
    ledger.append(path := tmp_path / "index.jsonl", {"launch": 1})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            ledger.append(path, {"launch": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert path.read_text() == '{"launch": 1}\n'


def test_no_call_follows_one_that_could_not_be_booked(tmp_path):
    def fill_the_disk(messages):
        with closing(sqlite3.connect(rig.run.folder / "ledger.sqlite")) as journal:
            journal.execute("CREATE TRIGGER no BEFORE UPDATE ON calls BEGIN SELECT raise(FAIL, 'full'); END")
        return Say("Hi")

    with ScriptedProvider(fill_the_disk) as provider, open_rig(tmp_path, provider.config(tmp_path), Ceiling(1)) as rig:
        with pytest.raises(sqlite3.Error):
            rig.ask()
        with pytest.raises(Cancelled):
            rig.ask()
        assert provider.bill.calls == 1
        assert rig.rows()[0]["usd"] > provider.bill.usd


def test_every_task_is_waited_for_although_nothing_can_be_noted():
    stop, ended = threading.Event(), []

    def slow(name, seconds):
        def work():
            stop.wait()
            threading.Event().wait(seconds)
            ended.append(name)
            return TaskStatus.DONE

        return Task(name, work)

    def note(name, status):
        if status is not TaskStatus.RUNNING:
            raise OSError("full")

    with pytest.raises(OSError, match="full"):
        Graph([slow("a", 0), slow("b", 0.1), Task("c", lambda: TaskStatus.DONE)]).run(note, stop.set)
    assert sorted(ended) == ["a", "b"]
