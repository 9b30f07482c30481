"""What a spent budget, a refusal or an outage may cost, with the real client and no build."""

import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider
from ousast.agents import agent_pool
from ousast.agents.session import SessionEnd
from ousast.agents.verifier import Verifier
from ousast.board import MIGRATIONS
from ousast.cards.cards import Card, Cards
from ousast.findings.crashes import FindingStatus
from ousast.models.billing import Ceiling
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
                config = serving.enter_context(ScriptedProvider(step if callable(step) else lambda _: step)).config(
                    tmp_path
                )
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
    crash = SimpleNamespace(id="1", title="A crash", status=FindingStatus.UNVERIFIED, review=None, harness="driver")
    runner = SimpleNamespace(harnesses=[SimpleNamespace(name="driver")])
    probes = SimpleNamespace(
        crashes=SimpleNamespace(all=lambda: [crash]),
        confirmer=SimpleNamespace(settle=lambda entry, review, why: setattr(entry, "review", review)),
    )
    monkeypatch.setattr(Verifier, "_evidence", lambda *_: ["The driver."])

    def check(rig):
        checked_all = Verifier(probes, runner, rig.client, rig.said.append).work(lambda: True)
        return checked_all, crash.review, rig.rows()[-1]["outcome"]

    rig = hire(step, **ceiling)
    assert check(rig) == (False, None, outcome)
    assert "A crash stays unverified" in rig.said[-1]
    assert check(hire(SOUND)) == (True, "sound", "sound")


@pytest.fixture
def work(tmp_path, monkeypatch):
    """One agent on the cards `bad` and `good`, whose sessions each ask once. Returns the tries of both."""
    monkeypatch.setattr(agent_pool, "SessionContext", lambda *_: None)
    monkeypatch.setattr(agent_pool, "service_for", lambda *_: None)
    with closing(Database(tmp_path / "board.db", MIGRATIONS)) as board:
        scores = {"bad": 2.0, "good": 1.0}
        Cards(board).replace_open(
            [Card(name, "frontier", name, "parse.c", "main", scores[name], "") for name in scores]
        )

        def go(rig, iterations, ending=SessionEnd.UNFINISHED):
            def session(context, card, *_):
                return SimpleNamespace(work=lambda: rig.ask(rig.conversation(card.id)) and ending)

            monkeypatch.setattr(agent_pool, "Session", session)
            probes, writer = SimpleNamespace(board=board), SimpleNamespace(refresh=lambda: None)
            team = agent_pool.AgentPool([probes], writer, rig.client, rig.run, threading.Event(), print, print, bool)
            team.work(1, iterations, None)
            return [tries for (tries,) in board.rows("SELECT attempts FROM cards ORDER BY id")]

        yield go


@pytest.mark.parametrize(("step", "tries"), [(None, [0, 0]), (HttpError(500), [0, 0]), (HttpError(400), [2, 1])])
def test_an_outage_uses_up_no_card_but_a_request_that_is_turned_down_does(hire, work, step, tries):
    assert work(hire(step), 3) == tries


def test_a_card_that_the_provider_chokes_on_is_used_up_and_holds_up_no_other(hire, work):
    rig = hire(lambda messages: HttpError(500) if messages[1]["content"] == "bad" else Say("Nothing."))
    assert work(rig, 5) == [2, 2]


def test_a_refusal_sets_a_card_aside_and_resuming_does_not_bring_it_back(hire, work):
    assert work(hire(Say("No.", "refusal")), 1, SessionEnd.REFUSED) == [2, 0]
    assert work(rig := hire(Say("Nothing.")), 9) == [2, 2]
    assert len(rig.rows()) == 3
