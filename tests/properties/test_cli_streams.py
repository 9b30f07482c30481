"""An agent CLI's stream, cut off or damaged, never gives a bill that is too low and passes for exact."""

import json
import random
from pathlib import Path

import pytest

from ousast.agents.backends.selection import KINDS
from ousast.agents.backends.stream import CliBill
from ousast.models.billing import Bill, Tokens
from tests.properties.damage import in_chunks, with_junk

RECORDINGS = Path(__file__).parent.parent / "agents/backends"
RESERVATION = Bill.of_call(Tokens(input=50_000, output=5000), None, estimated=True)
CLIS = ("claude", "codex", "gemini", "opencode")


def recorded(cli):
    return (RECORDINGS / f"streams/{cli}-ok.jsonl").read_bytes().splitlines()


def billed(cli, lines, folder):
    stream = KINDS[cli].stream(folder)
    account = CliBill(stream, None)
    for line in lines:
        stream.take(line)
    stream.exited(0, "")
    account.note(RESERVATION, stream.last_state)
    return account.bill, stream.take_words(), stream.concluded


@pytest.mark.parametrize("cli", CLIS)
def test_lines_that_are_no_events_change_nothing(cli, tmp_path):
    chance, expected = random.Random(cli), billed(cli, recorded(cli), tmp_path)
    strays = (b"npm WARN update", b"[]", b"7", b"null", b'{"type": "novel"}', b"\xff\0", b"[" * 3000)
    for _ in range(30):
        lines = recorded(cli)
        for _ in range(chance.randint(1, 5)):
            lines.insert(chance.randint(0, len(lines)), chance.choice([*strays, chance.choice(lines)[:-1]]))
        assert billed(cli, lines, tmp_path) == expected


@pytest.mark.parametrize("cli", CLIS)
def test_a_stream_that_is_cut_off_gives_the_whole_bill_or_an_estimate(cli, tmp_path):
    lines = recorded(cli)
    whole, *_ = billed(cli, lines, tmp_path)
    for end in range(len(lines)):
        bill, *_ = billed(cli, lines[:end], tmp_path)
        assert bill.estimated or bill.all_tokens == whole.all_tokens, end
        assert bill.all_tokens >= whole.all_tokens


@pytest.mark.parametrize("cli", CLIS)
def test_no_value_in_an_event_gives_an_impossible_bill_or_words_that_cannot_be_stored(cli, tmp_path):
    chance, events = random.Random(cli), [*map(json.loads, recorded(cli))]
    for _ in range(150):
        lines = [json.dumps(event).encode() for event in with_junk(chance, events)]
        bill, words, _ = billed(cli, lines, tmp_path)
        assert all(count is None or (type(count) is int and 0 <= count < 10**6) for count in bill.tokens)
        assert bill.calls
        assert words.encode().decode() == words


def test_a_session_file_reads_the_same_however_it_grows(tmp_path):
    chance, rollout = random.Random(1), (RECORDINGS / "codex-rollout.jsonl").read_bytes()
    file = tmp_path / "codex/sessions/2027/01/02/rollout-1.jsonl"
    file.parent.mkdir(parents=True)
    for _ in range(5):
        stream = KINDS["codex"].stream(tmp_path)
        with file.open("wb", buffering=0) as growing:
            for chunk in in_chunks(chance, rollout):
                growing.write(chunk)
                stream.read_session_files()
        assert [sum(getattr(usage, side) for usage in stream.requests.values()) for side in ("prompt", "output")] == [
            3000,
            120,
        ]
