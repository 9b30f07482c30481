"""What a spent budget, a refusal or an outage may cost, with the real client and no build."""

import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider
from ousast.agents import crew
from ousast.agents.session import Ending
from ousast.agents.verifier import Verifier
from ousast.board.cards import Card, Cards
from ousast.board.crashes import Status
from ousast.board.schema import MIGRATIONS
from ousast.models.ceiling import Ceiling
from ousast.storage import Database

SOUND = Call("decide", why="Any length is allowed.", verdict="sound")


@pytest.fixture
def hire(tmp_path, monkeypatch):
    """Each rig resumes the one before it. With no step, its server is gone."""
    monkeypatch.setattr("ousast.models.pacing.FIRST_BACKOFF_SECONDS", 0.001)
    with ExitStack() as held:

        def make(step, **ceiling):
            held.close()
            with ExitStack() as serving:
                config = serving.enter_context(ScriptedProvider(lambda _: step)).config(tmp_path)
                if step:
                    held.push(serving.pop_all())
            return held.enter_context(open_rig(tmp_path, config, Ceiling(**ceiling)))

        yield make


@pytest.mark.parametrize(
    ("step", "ceiling", "outcome"),
    [
        (SOUND, {"calls": 0}, "budget"),
        (Say("No.", "refusal"), {}, "refused"),
        (Say("The driver is", "length"), {}, "cut_off"),
        (HttpError(400), {}, "error"),
    ],
)
def test_a_check_without_an_answer_is_unfinished_and_is_made_next_time(hire, monkeypatch, step, ceiling, outcome):
    crash = SimpleNamespace(id="1", title="A crash", status=Status.UNVERIFIED, review=None, harness="driver")
    bench = SimpleNamespace(
        prober=SimpleNamespace(harnesses=[SimpleNamespace(name="driver")]),
        crashes=SimpleNamespace(all=lambda: [crash]),
        triage=SimpleNamespace(settle=lambda entry, review, why: setattr(entry, "review", review)),
    )
    monkeypatch.setattr(Verifier, "_evidence", lambda *_: ["The driver."])

    def check(rig):
        checked_all = Verifier(SimpleNamespace(bench=bench), rig.client, rig.said.append).work(lambda: True)
        return checked_all, crash.review, rig.rows()[-1]["outcome"]

    rig = hire(step, **ceiling)
    assert check(rig) == (False, None, outcome)
    assert "A crash stays unverified" in rig.said[-1]
    assert check(hire(SOUND)) == (True, "sound", "sound")


@pytest.mark.parametrize(("step", "left"), [(None, {"frontier": 1}), (HttpError(500), {}), (Say("No.", "refusal"), {})])
def test_a_lost_connection_uses_up_no_card_but_a_provider_that_chokes_does(hire, tmp_path, monkeypatch, step, left):
    rig = hire(step)
    session = SimpleNamespace(work=lambda: rig.ask() and Ending.REFUSED)
    monkeypatch.setattr(crew, "SessionContext", lambda *_: None)
    monkeypatch.setattr(crew, "Session", lambda *_: session)
    with closing(Database(tmp_path / "board.db", MIGRATIONS)) as board:
        Cards(board).deal([Card("1", "frontier", "parse", "parse.c", "main", 1.0, "")])
        bench, dealer = SimpleNamespace(board=board), SimpleNamespace(deal=lambda: None)
        crew.Crew(bench, dealer, rig.client, rig.run, threading.Event(), print, print, bool).work(1, 3, None)
        assert Cards(board).left() == left
