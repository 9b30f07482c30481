import json
import re
import shlex

import pytest

ESCAPE = "\x1b"


def test_fuzzing_finds_what_the_answer_key_calls_shallow_and_nothing_else(sample_audit):
    answers = json.loads((sample_audit.source.parent.parent / "answers/sample-c.json").read_text())
    listing = sample_audit.user.json("ousast", "findings")
    found = [{key: one[key] for key in ("function", "kind", "access")} for one in listing["findings"]]
    assert found == answers["shallow"]
    assert {(one["status"], one["found_by"]) for one in listing["findings"]} == {("confirmed", "fuzzer")}
    rejected = [{key: one[key] for key in ("function", "reason")} for one in listing["rejected"]]
    assert rejected == answers["denial_of_service"]
    assert sample_audit.user.ledger() == []


def test_the_summary_shows_denial_of_service_apart_and_a_next_step_that_works(sample_audit):
    findings, _, rest = sample_audit.summary.partition("Denial of service")
    assert "read_sender" in findings
    assert "read_record" not in findings
    assert "null dereference in read_record" in rest
    assert "the same command resumes" in rest
    script, source = shlex.split(re.search(r"Reproduce: (.*)", rest)[1])
    reproduction = sample_audit.user.reproduce(script.removesuffix("/reproduce.sh"), source)
    assert (reproduction.returncode, "stack-buffer-overflow" in reproduction.stderr) == (1, True)


def test_a_terminal_shows_live_progress_and_gets_its_cursor_back(sample_audit):
    screen = sample_audit.screen
    assert re.search(r"of 8:00:00 \| fuzzing \| \d+ edges, [\d,]+ executions \| 2 found", screen)
    assert screen.rindex(f"{ESCAPE}[?25h") > screen.rindex(f"{ESCAPE}[?25l")
    assert screen.count("Found stack-buffer-overflow") == 1


def test_a_second_audit_ends_at_its_wall_logs_plain_lines_and_files_nothing_twice(new_auditor):
    user = new_auditor()
    before = user.json("ousast", "findings")
    done = user.run("audit", "--json", env={"AUDIT_WALL_BUDGET_SECS": "2", "FORCE_COLOR": "1"})
    result = json.loads(done.stdout)
    assert (result["stop_reason"], result["usd"]) == ("wall", 0)
    assert result["findings"] == before["findings"]
    assert {one["entry"] for one in result["harnesses"] if one["edges"]} == {"main", "parcel_parse"}
    assert all(re.fullmatch(r"0:00:\d\d  [ -~]+", line) for line in done.stderr.splitlines())
    assert "Found" not in done.stderr
    assert not user.jobs()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--target", "absent"], "`absent` is not a folder"),
        ([], "--target"),
        (["--wall", "1h30"], "not a length of time"),
        (["--wall", "0"], "not a length of time"),
        (["--agents", "0"], "number of agents"),
        (["--iterations", "1"], "--model"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_a_wrong_call_gets_one_line_and_leaves_nothing(user, arguments, named):
    refusal = user.run("audit", *arguments, status=2)
    assert (refusal.stdout, len(refusal.stderr.splitlines())) == ("", 1)
    assert named in refusal.stderr
    assert not any(user.workspace.iterdir())


def test_a_wrong_setting_is_named_with_its_file(user):
    user.run("ousast", "findings", "--target", user.tree({"a.c": ""}))
    with user.settings("timeuot = 1"):
        refusal = user.run("audit", status=2).stderr
    assert "target.toml: `timeuot`" in refusal
    assert "Did you mean `timeout`?" in refusal
