import json
import os
import subprocess
import sys

import pytest

LONG = b"line\n" * 351


def guard(event, *python_options, words=()):
    sent = event if isinstance(event, bytes) else json.dumps(event).encode()
    command = [sys.executable, "-I", *python_options, "-m", "ousast", "tokens", "guard", *words]
    return subprocess.run(command, input=sent, capture_output=True, check=True, timeout=30)


def read(path, **span):
    return {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {"file_path": str(path), **span}}


@pytest.fixture
def long(tmp_path):
    (tmp_path / "long.c").write_bytes(LONG)
    return tmp_path / "long.c"


def test_a_denial_is_one_line_that_says_what_to_do_and_loads_no_front_end(long):
    result = guard(read("long.c", limit=None) | {"cwd": str(long.parent)}, "-X", "importtime")
    [line] = result.stdout.splitlines()
    answer = json.loads(line)["hookSpecificOutput"]
    assert (answer["hookEventName"], answer["permissionDecision"]) == ("PreToolUse", "deny")
    assert "offset and limit" in answer["permissionDecisionReason"]
    assert b"ousast.cli.main" not in result.stderr
    assert b" typing\n" not in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "denied"),
    [
        ("a.c", b"line\n" * 350, False),
        ("a.c", b"line\n" * 350 + b"unended", True),
        ("a.c", (b"\xff" * 8191 + b"\n") * 350, False),
        ("a.bin", b"\0" + LONG, False),
        ("a.PDF", LONG, False),
    ],
    ids=["350", "351", "wide", "binary", "pdf"],
)
def test_only_text_above_350_lines_is_denied(tmp_path, name, content, denied):
    (tmp_path / name).write_bytes(content)
    assert bool(guard(read(tmp_path / name)).stdout) == denied


def test_all_else_passes_in_silence(long):
    os.mkfifo(long.with_name("pipe"))
    events = [read(long, offset=0), read(long, limit=900), read(long) | {"tool_name": "Edit"}]
    events += map(read, [long.with_name("pipe"), long.with_name("missing"), long.parent, "a\0b", "\ud800"])
    events += [b"", b"\xff{", b"[" * 100_000, [], {"tool_name": "Read", "tool_input": {"file_path": 0}}]
    for event in events:
        result = guard(event, words=["--unknown"])
        assert result.stdout + result.stderr == b""


def test_help_lists_it(user):
    assert "\n  guard " in user.run("ousast", "tokens", "--help").stdout
    assert "PreToolUse" in user.run("ousast", "tokens", "guard", "--help").stdout
