import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ousast.board import MIGRATIONS, open_board
from ousast.cards.cards import Card, Cards, briefing
from ousast.cards.closing import Closings
from ousast.cards.strategy import Strategy
from ousast.errors import UsageError
from ousast.storage import Database
from ousast.workspace import find_target

WHY = "Its only caller checks the length."


def card(name, score, file="a.c", **more):
    return Card(name, "frontier", f"{name}_function", file, "a", score, f"Look at {name}.", **more)


@pytest.fixture
def target(user):
    return find_target(str(user.tree({"a.c": ""})), user.workspace)


@pytest.fixture
def board(target):
    return open_board(target)


@pytest.fixture
def closings(board):
    return Closings(board)


@pytest.fixture
def cards(board):
    cards = Cards(board)
    cards.replace_open([card("low", 1), card("high", 9)])
    return cards


@pytest.fixture
def pass_minutes(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[-1])
    return lambda minutes: now.append(now[-1] + 60 * minutes)


def test_the_best_card_goes_first_and_each_to_one_agent(cards):
    assert [cards.claim(agent).id for agent in ("a", "b", "a")] == ["high", "low", "high"]
    assert cards.claim("c") is None


def test_sixteen_processes_claiming_at_once_never_share_a_card(user, cards):
    cards.replace_open([card(str(number), number) for number in range(12)])
    with ThreadPoolExecutor(16) as pool:
        claimed = pool.map(lambda number: user.json("state", "claim", "--agent", f"racer-{number}"), range(16))
    assert sorted(int(one["id"]) for one in claimed if one) == list(range(12))


def test_agents_keep_to_different_folders_and_then_files_while_there_is_other_work(cards):
    places = {"a": "png/read.c", "b": "png/read.c", "c": "png/write.c", "d": "gif/read.c"}
    cards.replace_open([card(name, -ord(name), file) for name, file in places.items()])
    assert [cards.claim(agent).id for agent in "1234"] == [*"adcb"]


def test_a_strategy_that_yields_gets_more_cards_and_one_can_be_pinned(board, cards):
    def written(count):
        strategies = Counter()
        for _ in range(count):
            strategies[cards.claim("a").strategy] += 1
            cards.release("a", counts_as_try=True)
        return strategies

    cards.replace_open(
        [card(f"{one}{number}", 1, strategy=one) for one in ("spec", "lifetime") for number in range(40)]
    )
    assert written(10) == {"spec": 5, "lifetime": 5}
    board.rows("INSERT INTO crashes (id, status) VALUES ('bug', 'confirmed')")
    board.rows("INSERT INTO finds VALUES ('bug', 'spec')")
    assert written(20)["spec"] >= 14
    assert cards.claim("b", Strategy.LIFETIME).strategy == "lifetime"


def test_a_lease_ends_after_thirty_minutes_unless_it_is_renewed(cards, closings, pass_minutes):
    cards.claim("silent")
    cards.claim("busy")
    pass_minutes(29)
    cards.renew("busy")
    assert cards.claim("late") is None
    pass_minutes(2)
    assert (cards.claim("late").id, cards.held_by("busy").id) == ("high", "low")
    cards.renew("silent")
    with pytest.raises(UsageError, match="holds no card"):
        closings.close("silent", "unreachable", WHY)


def test_a_card_gets_two_fair_tries_in_a_run_and_one_more_in_the_next(cards):
    cards.replace_open([card("high", 9)])
    for counts_as_try in (False, False, True, True):
        assert cards.claim("a").id == "high"
        cards.release("a", counts_as_try=counts_as_try)
    assert cards.claim("a") is None
    assert cards.tally() == {"closed": 0, "open": 1}
    cards.start_run()
    assert cards.claim("a").id == "high"


def test_a_new_run_frees_the_cards_of_killed_agents_but_not_those_of_people(cards):
    cards.claim("agent-1")
    cards.claim("user")
    cards.start_run()
    assert (cards.claim("agent-2").id, cards.held_by("user").id) == ("high", "low")


def test_a_closed_card_comes_back_only_when_its_callees_change(cards, closings):
    cards.replace_open([card("high", 9, basis="old")])
    cards.claim("a")
    closings.close("a", "unreachable", WHY)
    cards.replace_open([card("high", 9, basis="old")])
    assert cards.claim("a") is None
    assert (cards.is_spent("high", "old"), cards.is_spent("high", "new")) == (True, False)
    cards.replace_open([card("high", 9, basis="new")])
    assert cards.claim("a").id == "high"


def test_a_stronger_model_tries_what_a_weaker_one_closed_but_not_what_a_person_did(board, cards, closings):
    signed = cards.claim("agent-1")
    cards.claim("user")
    for holder in ("agent-1", "user"):
        closings.close(holder, "unreachable", WHY)
    closings.sign(signed, "small", 2.0)
    for model, strength, reopened in (("small", 4.0, False), ("tiny", 1.0, False), ("big", 20.0, True)):
        closings.reopen_for(model, strength)
        assert (cards.is_spent("high", ""), cards.is_spent("low", "")) == (not reopened, True)
    assert WHY in briefing(board, signed)


def test_closing_takes_evidence(cards, closings):
    held = cards.claim("a")
    for outcome, why, complaint in (("clean", WHY, "No probe has reached"), ("unreachable", "No.", "5 words or more")):
        with pytest.raises(UsageError, match=complaint):
            closings.close("a", outcome, why)
    closings.note_reached(held)
    with pytest.raises(UsageError, match="A probe has reached"):
        closings.close("a", "unreachable", WHY)
    assert closings.close("a", "clean", WHY) == "Closed card high as clean."


@pytest.mark.parametrize(("scope", "closed"), [("site", True), ("patch", True), ("broad", False)])
def test_blocked_closes_a_narrow_card_and_gives_up_one_route_to_a_broad_one(board, cards, closings, scope, closed):
    cards.replace_open([card("high", 9, scope=scope)])
    held = cards.claim("a")
    closings.close("a", "blocked", WHY)
    assert (cards.claim("b"), cards.is_spent("high", "")) == (None, closed)
    assert (f"Not through a: {WHY}" in briefing(board, held)) != closed


def test_an_agent_sees_the_history_of_its_own_card_only(board, cards):
    for agent in "ab":
        held = cards.claim(agent)
        cards.note(agent, f"A thought on {held.id}.")
        rejected = "INSERT INTO crashes (id, status, reason, kind, function, file, line) VALUES (?, ?, ?, ?, ?, ?, ?)"
        board.rows(rejected, agent, "rejected", f"{held.id} assertion", "abort", held.function, "a.c", 7)
    told = briefing(board, held)
    assert "Note: A thought on low.\nRejected (low assertion): abort at line 7" in told
    assert "high" not in told


def test_a_board_of_the_first_format_keeps_its_cards(target):
    with closing(Database(target.folder / "board.db", MIGRATIONS[:1])) as old:
        for name, state in (("done", "closed"), ("to do", "open")):
            old.rows("INSERT INTO cards VALUES (?, 'review', 'f', 'a.c', 'a', 1, '', ?, 0, NULL, 0, NULL)", name, state)
    cards = Cards(open_board(target))
    assert cards.is_spent("done", "any callees")
    assert cards.claim("a")[::7] == ("to do", "boundary")


def test_a_person_can_claim_note_and_close_from_the_command_line(user, cards):
    assert "holds no card" in user.run("state", "note", "Too soon.", status=2).stderr
    assert user.run("state", "claim").stdout.startswith("Card high. Look at high.\n")
    assert "Did you mean `spec`" in user.run("state", "claim", "--strategy", "specs", status=2).stderr
    assert user.json("state", "claim", "--agent", "other")["id"] == "low"
    user.run("state", "note", "Try \x1b[31m255.")
    assert "Note: Try \\x1b[31m255." in user.run("state", "claim").stdout
    assert "Closed card high" in user.run("state", "close", "unreachable", WHY).stdout
    assert user.json("state", "show-recent")["claims"] == ["low other low_function"]
    assert user.json("state", "claim") is None


def test_the_recent_view_stays_small(user, cards):
    cards.claim("a")
    for number in range(200):
        cards.note("a", f"{number}\n" + "long " * 80)
    notes = user.json("state", "show-recent")["notes"]
    assert (len(notes), notes[0].split()[2]) == (10, "199")
    assert len(user.run("state", "show-recent").stdout) < 1500
