"""One audit of sample-c, in which each agent follows one of these scripts.

A script is a generator: it yields a reply and is sent the results of its tool calls.
"""

import json
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider

KEY = "sk-canary-0123456789abcdef"

SEALED_RECORD = """
def seal(body):
    crc = 0xFFFFFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ {polynomial} * (crc & 1)
    return body + (crc ^ 0xFFFFFFFF).to_bytes(4, "little")

for count in (1, 40):
    body = seal(bytes([count]) + bytes(2 * count))
    open(f"items-{{count}}", "wb").write(b"{magic}{record}" + bytes([len(body)]) + body)
"""

MISTAKES = [
    (Call("shell", command="ls"), "no such tool"),
    (Call("read"), "`ref` must be given"),
    (Call("read", ref=7), "`ref` must be given"),
    (Call("read", ref="main", lines="1"), "takes only ref"),
    (Call("read", ref="no_such_symbol"), "no_such_symbol"),
    (Call("read", ref="parcel\0.c"), ""),
    (Call("read", ref="x" * 5000), ""),
    (Call("search", pattern="a\0b"), ""),
    (Call("search", pattern="a", path="a\0b"), ""),
    (Call("note", text="\ud800"), "not valid Unicode"),
    (Call("close", outcome="fine", why="So."), "one of clean, unreachable, blocked"),
    (Call("close", outcome="clean", why="It looks fine to me."), "No probe has reached"),
    (Call("read", ref="MAX_ITEMS", show="callers"), "is no function"),
    (Call("show_patch", rev="HEAD"), "repository"),
    (Call("probe"), "either `text` or `script`"),
    (Call("probe", text="a", script="pass"), "either `text` or `script`"),
    (Call("probe", text="a", harness="absent"), "no harness `absent`"),
    (Call("probe", text="a", want="absent"), "no function `absent`"),
    (Call("probe", script="1 / 0"), "ZeroDivisionError"),
    (Call("probe", script="print('hello')"), "hello"),
    (Call("probe", script="for n in range(65): open(str(n), 'w')"), "not 65"),
]


def solver(card, seen):
    facts = {
        "polynomial": re.search(r"\^ \((0x\w{8})u &", card)[1],
        "magic": re.search(r'memcmp\(data, "(\w+)"', card)[1],
        "record": re.search(r"case '(\w)':\n.*read_sealed", card)[1],
    }
    seen["after the crash"] = yield Call("probe", script=SEALED_RECORD.format(**facts), want="read_customs")


def blunderer(card, seen):
    seen["mistakes"] = []
    for call, _ in MISTAKES:
        seen["mistakes"] += yield call
    seen["too many"] = yield [Call("read", ref="MAX_ITEMS")] * 9
    yield Say("I give up.")


def spendthrift(card, seen):
    seen["launches"] = []
    for turn in range(10):
        calls = [Call("probe", text=f"launch {turn} {number}") for number in range(6)]
        seen["launches"] += yield [*calls, Call("probe", text="launch 0 0")]
    seen["past the cap"] = yield [Call("probe", text="one more"), Call("probe", text="launch 0 0")]
    yield [
        Call("close", outcome=outcome, why="Sixty inputs showed no bug here.") for outcome in ("clean", "unreachable")
    ]


def explorer(card, seen):
    batch = "for n in range(64): open(f'{n:02}', 'w').write(f'batch {n}')"
    look_around = f"import os; print(os.environ, os.path.exists({seen['canary']!r}))"
    calls = {
        "read": Call("read", ref="parcel_print"),
        "search": Call("search", pattern="MAX_ITEMS", path=None),
        "batch": Call("probe", script=batch, text="", want="read_customs"),
        "known": Call("probe", text="PRCLS@" + "x" * 64),
        "odd name": Call("probe", script=r"open(b'\xff\n', 'w').write('odd')"),
        "surroundings": Call("probe", script=look_around),
        "outside": Call("read", ref=seen["canary"]),
    }
    seen |= zip(calls, (yield list(calls.values())), strict=True)
    yield Say("", "content_filter")


class Cast:
    """Gives the card of the checksum to the solver, and the other scripts to whoever comes."""

    def __init__(self, seen):
        self.seen = seen
        self.cards = {}
        self._waiting = [blunderer, spendthrift, explorer]
        self._playing = {}
        self._lock = threading.Lock()

    def __call__(self, messages):
        card = messages[1]["content"]
        with self._lock:
            if card not in self._playing:
                script = solver if "read_customs (" in card or not self._waiting else self._waiting.pop()
                self.cards[script] = card
                self._playing[card] = script(card, self.seen)
        last_reply = max((at for at, one in enumerate(messages) if one["role"] == "assistant"), default=None)
        results = last_reply and [message["content"] for message in messages[last_reply + 1 :]]
        return self._playing[card].send(results)


@pytest.fixture(scope="module")
def audit(new_auditor):
    user = new_auditor()
    cast = Cast({"canary": str(user.tree({"canary": "yellow"}, "home") / "canary")})
    with ScriptedProvider(cast, key=KEY) as provider:
        options = ("--agents", 4, "--iterations", 1, "--wall", "24s")
        result = user.json(*user.hire(provider), *options, env={"SCRIPTED_KEY": KEY})
    rows = {row["card"]: row for row in user.ledger()}
    rows = {script: rows[re.match(r"Card (\w+)", card)[1]] for script, card in cast.cards.items()}
    return SimpleNamespace(user=user, result=result, provider=provider, seen=cast.seen, cards=cast.cards, rows=rows)


def test_an_agent_reaches_the_checksum_bug_from_its_card_alone_in_one_call(audit):
    row = audit.rows[solver]
    (finding,) = (one for one in audit.result["findings"] if one["function"] == "read_customs")
    assert (finding["status"], finding["kind"], finding["access"]) == (
        "confirmed",
        "heap-buffer-overflow",
        "WRITE",
    )
    assert finding["found_by"] == row["agent"]
    assert Path(finding["bundle"], "reproduce.sh").exists()
    assert (row["outcome"], row["calls"], row["probes"], row["testcases"]) == ("crash", 1, 1, 2)
    assert "after the crash" not in audit.seen
    assert "parcel_parse > read_record > read_sealed > read_customs" in audit.cards[solver]


def test_no_agent_is_sent_to_review_a_function_whose_bug_is_known(audit):
    assert not [card for card in audit.cards.values() if re.search("runs read_(note|sender)", card)]


def test_the_ledger_the_status_and_the_providers_bill_agree_to_the_token(audit):
    bill, rows = audit.provider.bill, audit.user.ledger()
    assert (len(rows), audit.result["stop_reason"]) == (4, "iterations")
    assert bill.cached_input > 0
    for kind in ("input", "cached_input", "output"):
        assert sum(row["tokens"][kind] for row in rows) == getattr(bill, kind)
    status = audit.user.json("plane", "status", audit.result["run"])
    assert status["total"] == {
        "calls": bill.calls,
        "prompt": bill.input + bill.cached_input,
        "cache_hit": bill.cached_input,
        "output": bill.output,
        "usd": pytest.approx(bill.usd),
        "estimated": False,
    }
    assert audit.result["usd"] == pytest.approx(bill.usd)
    (written,) = audit.user.workspace.glob("logs/runs/*/attribution.json")
    assert json.loads(written.read_text()) == status


def test_a_malformed_call_is_explained_to_the_model_and_the_session_goes_on(audit):
    for (call, named), answer in zip(MISTAKES, audit.seen["mistakes"], strict=True):
        assert answer.startswith("Error: "), call.arguments
        assert named in answer
    assert [answer.startswith("Not run") for answer in audit.seen["too many"]] == [False] * 8 + [True]
    assert (audit.rows[blunderer]["outcome"], audit.rows[blunderer]["probes"]) == ("unfinished", 0)


def test_after_sixty_launches_the_agent_is_told_to_wrap_up_and_repeats_stay_free(audit):
    launches = [answer for answer in audit.seen["launches"] if "from memory" not in answer]
    assert ["Wrap up" in answer for answer in launches] == [False] * 59 + [True]
    refused, remembered = audit.seen["past the cap"]
    assert refused.startswith("text: budget")
    assert remembered.partition("\n")[0].endswith("(from memory)")
    assert (audit.rows[spendthrift]["probes"], audit.rows[spendthrift]["outcome"]) == (60, "closed")


def test_the_tools_answer_briefly_and_a_batch_is_one_launch(audit):
    assert "label->postcode" in audit.seen["read"]
    assert "read_customs" in audit.seen["search"]
    # A further line may tell of edges that the fuzzer had not yet reached.
    assert audit.seen["batch"].split("\n")[0] == "00, 01, 02, 03 and 60 more: missed MISSED, closest: parcel_parse"
    assert audit.seen["odd name"].startswith(r"\udcff\n: ")
    assert (audit.rows[explorer]["probes"], audit.rows[explorer]["testcases"]) == (3, 66)


def test_a_known_crash_does_not_end_the_session_and_a_refusal_is_recorded_as_one(audit):
    assert "already filed" in audit.seen["known"]
    assert audit.rows[explorer]["outcome"] == "refused"
    assert audit.result["cards"]["closed"] == 2


def test_a_model_sees_neither_the_key_nor_the_users_files(audit):
    assert audit.seen["surroundings"].endswith("False")
    assert audit.seen["outside"].startswith("Error: ")
    assert not [body for body in audit.provider.bodies if KEY.encode() in body or b"yellow" in body]
