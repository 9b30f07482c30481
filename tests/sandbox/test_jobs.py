import os
import socket
import sys
import threading

import pytest

from ousast.errors import Cancelled
from ousast.sandbox.job import Job, KillReason, Limits
from ousast.sandbox.local import Sandbox

PYTHON = os.path.realpath(sys.executable)


@pytest.fixture
def sandbox(user):
    return Sandbox(user.folder / "jobs")


@pytest.fixture(params=["bubblewrap", "none"])
def either(user, request):
    return Sandbox(user.folder / "jobs", isolated=request.param != "none")


def shell(script, **fields):
    return Job(["sh", "-c", script], **fields)


def python(script, **fields):
    return Job([PYTHON, "-I", "-S", "-c", script], programs=[PYTHON], **fields)


def outcome(sandbox, job):
    with sandbox.run(job) as result:
        return result


def test_a_job_gets_its_files_and_its_folder_is_deleted_afterwards(either, user):
    source = user.tree({"a.txt": "from the input\n"})
    job = shell("cat source/a.txt given >both; echo said; exit 7", inputs={"source": source})
    with either.run(job._replace(files={"given": b"given\n"})) as result:
        assert (result.status, result.output, result.ok) == (7, "said\n", False)
        assert result.read("both") == b"from the input\ngiven\n"
    assert list(either.scratch.iterdir()) == []
    assert (source / "a.txt").exists()


def test_no_environment_is_inherited(either, monkeypatch):
    monkeypatch.setenv("CANARY", "yellow")
    said = outcome(either, Job(["env"], env={"ASKED": "for"})).output
    assert "ASKED=for" in said
    assert "yellow" not in said


def test_files_outside_its_inputs_cannot_be_seen(sandbox, user):
    home = user.tree({"canary": "yellow"}, "home")
    source = user.tree({"a.txt": "served"})
    (source / "link").symlink_to(home / "canary")
    script = f"cat source/a.txt source/link source/../home/canary {home}/canary"
    said = outcome(sandbox, shell(script, inputs={"source": source})).output
    assert "served" in said
    assert "yellow" not in said


def test_a_toolchain_in_the_home_folder_is_shown_read_only_and_alone(sandbox, user):
    prefix = user.tree({"bin/tool": "#!/bin/sh\necho ran\n", "share/canary": "yellow"}, "home/.local")
    (prefix / "bin/tool").chmod(0o755)
    script = f"tool; cat {prefix}/share/canary; touch {prefix}/bin/planted"
    said = outcome(sandbox, shell(script, programs=[str(prefix / "bin/tool")])).output
    assert said.startswith("ran\n")
    assert "yellow" not in said
    assert not (prefix / "bin/planted").exists()


def test_a_job_writes_only_to_its_own_folder(sandbox, user):
    source = user.tree({"a.txt": "original"})
    script = f"echo x >source/a.txt; echo x >source/new; rm source/a.txt; echo x >{source}/new; echo x >mine"
    with sandbox.run(shell(script, inputs={"source": source})) as result:
        assert result.names() == ["mine"]
    assert {path.name: path.read_text() for path in source.iterdir()} == {"a.txt": "original"}


def test_a_listener_on_loopback_cannot_be_reached(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = python(f"import socket; socket.create_connection({listener.getsockname()}, 5)")
        assert "ConnectionRefusedError" in outcome(sandbox, job).output
        assert outcome(Sandbox(sandbox.scratch, isolated=False), job).ok


def test_links_and_pipes_that_a_job_leaves_are_not_read(sandbox, user):
    home = user.tree({"canary": "yellow"}, "home")
    with sandbox.run(shell(f"ln -s {home}/canary link; ln -s {home} folder; mkfifo pipe")) as result:
        assert result.ok
        assert [result.read(name) for name in ("link", "folder/canary", "pipe", "absent")] == [None] * 4
        assert result.names() == result.names("folder") == []
        assert not result.keep("link", user.folder / "kept")


@pytest.mark.parametrize(
    ("job", "stop"),
    [
        (shell("sleep 60", limits=Limits(seconds=0.1)), KillReason.TIME),
        (
            python("import time; a = b'x' * (80 << 20); time.sleep(60)", limits=Limits(memory_mb=40)),
            KillReason.MEMORY,
        ),
        (shell("for n in $(seq 12); do sleep 60 & done; wait", limits=Limits(processes=8)), KillReason.PROCESSES),
    ],
    ids=["time", "memory", "processes"],
)
def test_a_job_is_stopped_at_each_limit(either, job, stop):
    result = outcome(either, job)
    assert (result.stopped, result.ok) == (stop, False)
    assert f"stopped at its {stop} limit" in result.complaint


def test_a_process_still_counts_after_the_parent_that_it_was_seen_with_has_ended(sandbox):
    script = "sh -c 'for n in $(seq 5); do sleep 60 & done; sleep 0.4'; for n in $(seq 6); do sleep 60 & done; wait"
    assert outcome(sandbox, shell(script, limits=Limits(processes=10, seconds=5))).stopped is KillReason.PROCESSES


def test_the_disk_limit_holds_for_one_file_and_for_many(sandbox):
    script = "head -c 3000000 /dev/zero >big; cp big copy; sleep 60"
    with sandbox.run(shell(script, limits=Limits(disk_mb=1))) as result:
        assert len(result.read("big")) == 1 << 20
        assert result.stopped is KillReason.DISK


def test_only_the_head_and_tail_of_the_output_are_kept(sandbox):
    job = shell("printf first; head -c 1000000 /dev/zero; printf final", limits=Limits(output_bytes=5))
    assert outcome(sandbox, job).output == "first\n[1000000 bytes left out]\nfinal"


@pytest.mark.parametrize("end", ["exit", "sleep 60"])
def test_a_process_that_left_its_session_ends_with_the_job(sandbox, user, end):
    outcome(sandbox, shell(f"setsid sleep 60 >/dev/null 2>&1 & {end}", limits=Limits(seconds=0.2)))
    user.wait_for(lambda: not user.jobs(), 5)


def test_cancelling_kills_what_runs_and_refuses_what_follows(sandbox, user):
    def cancel_once_it_runs():
        user.wait_for(user.jobs)
        sandbox.cancel()

    threading.Thread(target=cancel_once_it_runs, daemon=True).start()
    for job in (shell("sleep 60"), Job(["true"])):
        with pytest.raises(Cancelled):
            outcome(sandbox, job)
    user.wait_for(lambda: not user.jobs(), 5)


def test_a_folder_is_deleted_whatever_the_job_left_in_it(sandbox):
    script = "import os\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')\nos.chmod('/job/d', 0)"
    assert outcome(sandbox, python(script)).ok
    assert list(sandbox.scratch.iterdir()) == []


def test_sweeping_goes_by_locks_and_not_by_process_ids(sandbox):
    for name in (f"{os.getppid()}-ba9876543210", "0123456789abcdef"):
        (sandbox.scratch / name).mkdir(parents=True)
    for name in ("0123456789abcdef.lock", "fedcba9876543210.lock"):
        (sandbox.scratch / name).touch()
    with sandbox.run(shell("echo kept >answer")) as result:
        Sandbox(sandbox.scratch).sweep()
        assert result.read("answer") == b"kept\n"
    assert list(sandbox.scratch.iterdir()) == []
