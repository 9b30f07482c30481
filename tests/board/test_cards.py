import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ousast.board.cards import Card, Cards
from ousast.board.schema import open_board
from ousast.errors import UsageError
from ousast.workspace import find_target


def card(name, score):
    return Card(name, "frontier", f"{name}_function", "a.c", "a", score, f"Look at {name}.")


@pytest.fixture
def target(user):
    return find_target(str(user.tree({"a.c": ""})), user.workspace)


@pytest.fixture
def cards(target):
    cards = Cards(open_board(target))
    cards.deal([card("low", 1), card("high", 9)])
    return cards


@pytest.fixture
def pass_minutes(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[-1])
    return lambda minutes: now.append(now[-1] + 60 * minutes)


def test_the_best_card_goes_first_and_each_to_one_agent(cards):
    assert [cards.claim(agent).id for agent in ("a", "b", "a")] == ["high", "low", "high"]
    assert cards.claim("c") is None


def test_racing_agents_never_share_a_card(target, cards):
    cards.deal([card(str(number), number) for number in range(12)])
    with ThreadPoolExecutor(16) as pool:
        claimed = pool.map(lambda number: Cards(open_board(target)).claim(f"racer-{number}"), range(16))
    assert sorted(int(one.id) for one in claimed if one) == list(range(12))


def test_a_lease_ends_after_thirty_minutes_unless_it_is_renewed(cards, pass_minutes):
    cards.claim("silent")
    cards.claim("busy")
    pass_minutes(29)
    cards.renew("busy")
    assert cards.claim("late") is None
    pass_minutes(2)
    cards.renew("silent")
    assert (cards.claim("late").id, cards.held_by("busy").id) == ("high", "low")
    with pytest.raises(UsageError, match="holds no card"):
        cards.close("silent", "clean", "Too late.")


def test_a_card_gets_two_fair_tries_in_a_run_and_one_more_in_the_next(cards):
    cards.deal([card("high", 9)])
    for fair_try in (False, False, True, True):
        assert cards.claim("a").id == "high"
        cards.release("a", fair_try=fair_try)
    assert cards.claim("a") is None
    assert cards.tally() == {"closed": 0, "open": 1}
    cards.start_run()
    assert cards.claim("a").id == "high"


def test_a_new_run_frees_the_cards_of_killed_agents_but_not_those_of_people(cards):
    cards.claim("agent-1")
    cards.claim("user")
    cards.start_run()
    assert (cards.claim("agent-2").id, cards.held_by("user").id) == ("high", "low")


def test_a_closed_card_is_not_dealt_again(cards):
    cards.claim("a")
    cards.close("a", "clean", "Its index is checked.")
    cards.deal([card("high", 9)])
    assert cards.claim("a") is None


def test_a_person_can_claim_note_and_close_from_the_command_line(user, cards):
    assert "holds no card" in user.run("state", "note", "Too soon.", status=2).stderr
    assert user.run("state", "claim").stdout == "Card high. Look at high.\n"
    assert user.json("state", "claim", "--agent", "other")["id"] == "low"
    user.run("state", "note", "Try \x1b[31m255.")
    assert "Note: Try \\x1b[31m255." in user.run("state", "claim").stdout
    assert "Closed card high" in user.run("state", "close", "clean", "It is checked.").stdout
    assert user.json("state", "show-recent")["claims"] == ["low other low_function"]
    assert user.json("state", "claim") is None


def test_the_recent_view_stays_small(user, cards):
    cards.claim("a")
    for number in range(200):
        cards.note("a", f"{number}\n" + "long " * 80)
    notes = user.json("state", "show-recent")["notes"]
    assert (len(notes), notes[0].split()[2]) == (10, "199")
    assert len(user.run("state", "show-recent").stdout) < 1500
