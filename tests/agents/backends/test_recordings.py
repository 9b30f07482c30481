"""The stdout of real CLIs against a mock server, whose own totals are in streams/totals.csv."""

import csv
import shutil
from pathlib import Path

import pytest

from ousast.agents.backends.selection import KINDS
from ousast.agents.backends.stream import CliBill, RequestState
from ousast.models.billing import Bill, Tokens

HERE = Path(__file__).parent
TOTALS = {row["recording"]: row for row in csv.DictReader((HERE / "streams/totals.csv").read_text().splitlines())}
RESERVATION = Bill.of_call(Tokens(), None, estimated=True)
"""Empty, so that the counts in a bill are those that the CLI gave."""
CUT_SHORT = {"claude-sigterm", "claude-sigint", "gemini-sigterm", "opencode-sigterm"}
"""A request was open, which the totals leave out."""
NOT_ON_STDOUT = {
    *("claude-sigterm-nopartial", "codex-sigterm", "codex-budget", "codex-401-midway", "codex-subagent"),
    *("gemini-sigkill", "opencode-sigterm-in-tool", "opencode-nousage"),
}


def read(name, folder):
    stream = KINDS[name.partition("-")[0]].stream(folder)
    account = CliBill(stream, None)
    if int(TOTALS[name]["requests"]) > (TOTALS[name]["exit"] == "0"):
        account.note(RESERVATION, RequestState.ANSWERED)  # A launch would have seen a tool call.
    for line in (HERE / f"streams/{name}.jsonl").read_bytes().splitlines():
        stream.take(line)
    stream.read_session_files()
    stream.exited(int(TOTALS[name]["exit"]), "")
    account.note(RESERVATION, stream.last_state)
    return stream, account.bill


def counts(bill):
    tokens = bill.tokens
    return [bill.prompt, tokens.cached_input, tokens.cache_write or 0, tokens.output, tokens.reasoning or 0]


@pytest.mark.parametrize("name", TOTALS)
def test_a_recording_gives_its_totals_or_is_marked_as_estimated(name, tmp_path):
    _, bill = read(name, tmp_path)
    assert bill.estimated == (name in CUT_SHORT | NOT_ON_STDOUT)
    if name not in NOT_ON_STDOUT:
        stated = [int(TOTALS[name][column]) for column in ("input", "read", "write", "output", "reasoning")]
        if name == "claude-sigint":  # With the opening counts of the open request.
            stated = [6000, 2800, 600, 121, 0]
        if name == "opencode-title":  # Less the request for a title, which no stream shows and `--title` prevents.
            stated = [1000, 200, 0, 50, 10]
        assert counts(bill) == stated


@pytest.mark.parametrize(("name", "estimated"), [("codex-ok", False), ("codex-budget", True), ("codex-sigterm", True)])
def test_codex_is_read_from_its_rollout(name, estimated, tmp_path):
    day = tmp_path / "codex/sessions/2027/01/02"
    day.mkdir(parents=True)
    shutil.copy(HERE / "codex-rollout.jsonl", day / "rollout-1.jsonl")
    stream, bill = read(name, tmp_path)
    assert (counts(bill), bill.estimated, stream.source) == ([3000, 1000, 300, 120, 30], estimated, "session-file")


@pytest.mark.parametrize("name", [name for name in TOTALS if "-4" in name])
def test_an_http_error_keeps_its_status(name, tmp_path):
    stream, _ = read(name, tmp_path)
    assert (stream.complaint.status, stream.last_state) == (int(name.split("-")[1]), RequestState.FREE)


@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("claude-401-midway", "claude-opus-5-6-served"),
        ("codex-rerouted", "gpt-6.3-astra-served"),
        ("codex-unknown-model", None),
        ("gemini-auto-model", "gemini-3.8-flash-served"),
    ],
)
def test_the_served_model_is_noted(name, served, tmp_path):
    stream, _ = read(name, tmp_path)
    assert (stream.served_model, bool(stream.notices)) == (served, name == "codex-rerouted")


def test_only_the_subagent_counts_as_a_tool_of_the_cli(tmp_path):
    assert [name for name in TOTALS if read(name, tmp_path)[0].own_tools] == ["codex-subagent"]
