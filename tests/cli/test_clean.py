import json
import shutil
import threading
import time
from contextlib import closing
from pathlib import Path

from ousast import board
from ousast.models.responses import Recording
from ousast.runners.build_folders import discard, unused
from ousast.runs.run import Run
from ousast.sandbox.local import Sandbox
from ousast.storage import claimed_folder, locked
from ousast.workspace import Workspace
from ousast.workspace.clone import CLONING

DEAD = "99999999"


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def known(user, extra):
    source = user.tree({"a.py": ""})
    user.tree({"source": str(source), "audit.lock": "", **dict.fromkeys(extra, "x")}, "workspace/output/tree")
    return user.workspace / "output/tree"


def test_it_frees_what_it_says_and_everything_works_afterwards(new_auditor):
    user = new_auditor()
    findings = user.json("ousast", "findings")
    before, forecast = files(user.workspace), user.json("ousast", "clean", "--dry-run")
    assert files(user.workspace) == before
    done = user.json("ousast", "clean")
    assert done["freed_bytes"] == forecast["freed_bytes"] > 1_000_000 > done["kept_bytes"] / 10
    assert not any(user.workspace.glob("output/*/builds/*/manifest.json"))
    assert "Freed 0 bytes." in user.run("ousast", "clean").stdout
    assert user.json("ousast", "findings") == findings
    first = findings["findings"][0]
    verdict = json.loads(user.run("probe", first["input"], "--json", status=1).stdout)
    assert verdict["signature"] == first["id"]


def test_it_keeps_results_settings_and_whatever_is_in_use(user):
    spare = [
        *("builds/old/manifest.json", "builds/old.in-use", "builds/half.ruin/a.o", "runners/go/old/tree/a.go"),
        *("runners/go/old.in-use", f"jobs/{DEAD}-0123456789ab/a", f"findings/1/.input.ousast.{DEAD}.1"),
    ]
    caches = ["facts.db", "patches/a.json", "peers/a/clone/a.c"]
    kept = [
        *("target.toml", "board.db", "units.db", "findings/1/input", "drivers/driver-1.c", "corpus/shared/1"),
        *("runners/go/corpus/1/a", "fixes/1.patch", "dependencies/python/a.py", f"clone/.config.ousast.{DEAD}.1"),
        *("builds/busy/manifest.json", "builds/busy.in-use", "jobs/1-0123456789ab/a", "filing/1", "notes.txt"),
        *("jobs/1-0123456789ab.lock", f".board.ousast.{DEAD}.2"),
    ]
    folder = known(user, spare + caches + kept)
    logs = ["index.jsonl", "responses.sqlite", "runs/1/ledger.sqlite", "runs/1/tree.recording", f".mine.{DEAD}.1"]
    user.tree(dict.fromkeys(logs, "x"), "workspace/logs")
    half_a_clone = user.tree({"a": ""}, f"workspace/output/.cloning-{DEAD}-x")
    shutil.rmtree(user.folder / "tree")
    with (
        locked(folder / "builds/busy.in-use", shared=True),
        locked(folder / "jobs/1-0123456789ab.lock"),
        locked(folder / f".board.ousast.{DEAD}.2"),
        claimed_folder(user.workspace / "output", CLONING) as live_clone,
    ):
        user.run("ousast", "clean", "--target", "tree")
    assert live_clone.exists()
    assert files(folder) == {*kept, *caches, "source", "audit.lock", "builds/cleaned"}
    assert not half_a_clone.exists()
    user.run("ousast", "clean")
    assert files(folder).isdisjoint(caches)
    assert files(user.workspace / "logs") == set(logs)


def test_an_audit_sweeps_the_jobs_of_other_targets_too(user):
    folder = known(user, ["jobs/1-0123456789ab/a"])
    with Sandbox(folder / "jobs").scratch_folder() as live:
        user.run("audit", "--target", user.tree({"b.php": "<?php echo 1;"}, "other"))
        assert list(filter(Path.is_dir, (folder / "jobs").iterdir())) == [live]


def test_it_keeps_the_recording_that_a_replay_would_use(user):
    known(user, [])
    target, paths = Workspace(user.workspace).targets()["tree"], []
    for key, was_answered in [("old", True), ("latest", True), ("outage", False)]:
        with Run(target.workspace, key) as run, closing(Recording(target, run.id)) as recording:
            paths.append(Recording.path(target, run.id))
            if was_answered:
                recording.add(run.ledger.open_launch("agents", "agent-1", "launch", "openai-chat", "scripted"), 0, [])
    user.run("ousast", "clean", "--recordings")
    assert [path.exists() for path in paths] == [False, True, True]


def test_a_build_that_is_a_link_is_not_followed(tmp_path):
    (mine := tmp_path / "elsewhere/mine").mkdir(0o500, parents=True)
    (tmp_path / "build").symlink_to(mine.parent)
    discard(tmp_path / "build")
    assert ([path.name for path in tmp_path.iterdir()], mine.stat().st_mode & 0o777) == (["elsewhere"], 0o500)


def test_a_command_that_waited_for_a_build_to_be_deleted_still_marks_it_as_in_use(tmp_path):
    lock, seen = tmp_path / "build.in-use", []

    def use():
        with locked(lock, shared=True):
            seen.append((lock.exists(), list(unused(tmp_path))))

    with locked(lock):
        (waiting := threading.Thread(target=use)).start()
        time.sleep(0.1)
        discard(tmp_path / "build")
    waiting.join()
    assert seen == [(True, [])]


def test_it_refuses_during_an_audit_and_follows_no_link(user):
    assert "no target" in user.run("ousast", "clean", status=2).stderr
    folder = known(user, ["facts.db"])
    with locked(folder / "audit.lock"):
        assert "An audit of tree is running" in user.run("ousast", "clean", status=3).stderr
    (folder / "patches").symlink_to(user.folder / "tree")
    assert "is a link" in user.run("ousast", "clean", status=2).stderr
    assert (folder / "facts.db").exists()


def test_the_board_remembers_only_the_latest_probes(user, monkeypatch):
    monkeypatch.setattr(board, "REMEMBERED_PROBES", 2)
    known(user, [])
    database = board.open_board(Workspace(user.workspace).targets()["tree"])
    for table in ("tried", "probes"):
        database.many(f"INSERT INTO {table} (input) VALUES (?)", "abc")
    board.forget_old_probes(database)
    assert database.rows("SELECT input FROM tried UNION ALL SELECT input FROM probes") == [("b",), ("c",)] * 2
    database.close()
