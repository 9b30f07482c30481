"""One launch on a fake CLI."""

import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from ousast.agents.backends import folders, selection
from ousast.agents.model_plan import ModelPlan
from ousast.errors import Cancelled, UsageError
from ousast.models.billing import Bill, Ceiling, Tokens
from ousast.models.budget import Budget
from ousast.models.config import load_config
from ousast.models.conversation import Conversation, Finish, ToolSpec
from ousast.models.failures import AccountError, BudgetExhausted, ContextOverflow
from ousast.runs.run import Run
from ousast.workspace import Target, Workspace

KEY = "sk-made-up-0123456789"
CONFIG = """
[models.mine]
base_url = "http://127.0.0.1:1/v1"
key_env = "MY_KEY"
max_output = 1000
price = { input = 1.0, cached_input = 0.1, output = 4.0 }
[models.small]
context = 1200
"""
READ = ["call", ["read", {"ref": "main"}]]


@pytest.fixture
def rig(user, install_fakes, monkeypatch):
    fakes = install_fakes(user)
    variables = {"MY_KEY": KEY, "CLAUDE_CODE_OAUTH_TOKEN": "the user's own", "OTHER_SECRET": "not for the CLI"}
    for name, value in (user.env | variables).items():
        monkeypatch.setenv(name, value)
    config = load_config(user.tree({"config.toml": CONFIG}, "settings") / "config.toml")
    target = Target(Workspace(user.workspace), "tree", user.folder / "tree")

    with ExitStack() as held:
        run = held.enter_context(Run(target.workspace, "test"))

        def make(*plans, model="mine", **ceiling):
            fakes.plan(*plans)
            routes = selection.route_to_clis(config, ["claude"], model, Ceiling(**ceiling), ["agents", "verify"])
            client = held.enter_context(ModelPlan(routes, 1, None).checked(target.source).client(target, run, print))
            return SimpleNamespace(client=client, fakes=fakes, rows=user.ledger)

        yield make
    user.wait_for(lambda: not fakes.survivors(), 5)
    assert not [start for start in fakes.starts if Path(start["cwd"]).parent.exists()]


def converse(test):
    conversation = Conversation("Be brief.", [ToolSpec("read", "Read.", {"type": "object"})])
    conversation.add_user("The card.")
    with test.client.launch("agents", "agent-1") as launch:
        while (reply := launch.ask(conversation)).tool_calls:
            conversation.add_tool_result(reply.tool_calls[0], "int main;")
    return reply


def billed(test):
    row = test.rows()[-1]
    return row["calls"], row["estimated"], row["source"]


@pytest.mark.parametrize("clis", [["claude", "grok"], ["grok", "claude"]])
def test_an_unpriced_cli_neither_hides_nor_adds_to_the_dollars_of_a_priced_one(user, clis):
    config = load_config(user.tree({"config.toml": CONFIG + '[backends]\nclaude = "mine"'}) / "config.toml")
    routes = selection.route_to_clis(config, clis, None, Ceiling(), ["agents"])
    (priced,) = (model for model in routes.models if model.price)
    with Run(Workspace(user.workspace), "test") as run:
        budget = Budget(routes._replace(ceiling=Ceiling(usd=5)), run.ledger.settled, print)
        for model, usd in [("grok-default", None), ("mine", 4.9)]:
            launch = run.ledger.open_launch("agents", "agent-1", "launch", "cli", model)
            run.ledger.restate(launch, Bill.of_call(Tokens(input=3_000_000), usd), None, "stream")
        with budget.reserve("agents", 90_000, priced):
            pass
        with pytest.raises(BudgetExhausted), budget.reserve("agents", 110_000, priced):
            pass


def test_calls_of_one_reply_are_billed_as_one_request(rig):
    test = rig([[*READ, ["read", {"ref": "other"}]], READ])
    converse(test)
    (row,) = test.rows()
    assert row["tokens"] == {"input": 2100, "cached_input": 600, "cache_write": 300, "output": 150, "reasoning": None}
    assert (row["backend"], row["turns"], row["usd"]) == ("claude", 4, pytest.approx(0.00306))
    assert billed(test) == (3, False, "stream")


def test_an_address_from_the_config_gets_its_key_and_not_the_users_login(rig):
    test = rig([])
    converse(test)
    (start,) = test.fakes.starts
    assert (start["env"]["ANTHROPIC_API_KEY"], start["env"]["ANTHROPIC_BASE_URL"]) == (KEY, "http://127.0.0.1:1")
    assert start["env"]["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == "1000"
    assert not {"CLAUDE_CODE_OAUTH_TOKEN", "OTHER_SECRET", "MY_KEY"} & start["env"].keys()
    assert KEY not in str(start["argv"])


def test_without_a_model_the_cli_keeps_its_login_and_its_default(rig):
    test = rig([], model=None)
    converse(test)
    (start,), (row,) = test.fakes.starts, test.rows()
    assert start["env"]["CLAUDE_CODE_OAUTH_TOKEN"] == "the user's own"
    assert "--model" not in str(start["argv"])
    assert (row["model"], row["usd"], test.client.routes.ceiling) == ("claude-default", None, Ceiling(tokens=800_000))
    with pytest.raises(UsageError, match="no price"):
        rig([], model=None, usd=1)


@pytest.mark.parametrize(("ceiling", "requests"), [({"calls": 2}, 2), ({"tokens": 6000}, 4), ({"tokens": 1000}, 0)])
def test_a_request_that_might_pass_the_ceiling_is_never_sent(rig, ceiling, requests):
    test = rig([READ] * 20, **ceiling)
    with pytest.raises(BudgetExhausted):
        converse(test)
    assert (test.fakes.requests, test.rows()[0]["calls"], test.rows()[0]["outcome"]) == (requests, requests, "budget")


@pytest.mark.parametrize("failure", [[429, "Slow down."], [None, "You've hit your weekly limit."]])
def test_after_a_rate_limit_a_new_process_takes_the_conversation_up(rig, failure):
    test = rig([READ, ["fail", *failure]], [])
    converse(test)
    assert 'You called read with {"ref": "main"}\n\nread answered:\nint main;' in test.fakes.starts[1]["prompt"]
    assert billed(test) == (2, False, "stream")


def test_a_killed_cli_costs_the_reservation_of_its_open_request(rig):
    test = rig([READ, ["die"]], [])
    converse(test)
    assert billed(test) == (3, True, "reservation")
    assert test.rows()[0]["tokens"]["output"] == 50 + 1000 + 50


def test_cancelling_stops_a_silent_cli(rig, user):
    test = rig([["hang"]])
    canceller = threading.Thread(
        target=lambda: (user.wait_for((test.fakes.home / "hanging").exists), test.client.cancel())
    )
    canceller.start()
    with pytest.raises(Cancelled):
        converse(test)
    canceller.join()
    assert billed(test) == (1, True, "reservation")


@pytest.mark.parametrize(
    ("step", "model", "advice"),
    [
        (["fail", 401, "{key} is wrong"], "mine", r"\[key\] is wrong. Check the key in MY_KEY"),
        (["fail", None, "Not logged in"], None, "log in"),
        (["offer", "Bash"], "mine", r"should be off \(Bash\)"),
    ],
)
def test_a_bad_account_or_a_tool_of_its_own_ends_all_launches(rig, step, model, advice):
    test = rig([step, ["hang"]], model=model)
    for _ in range(2):
        with pytest.raises(AccountError, match=advice):
            converse(test)
    assert len(test.fakes.starts) == 1


@pytest.mark.parametrize(("reason", "finish"), [("refusal", Finish.REFUSED), ("max_tokens", Finish.CUT_OFF)])
def test_a_refusal_or_a_cut_reply_ends_the_launch(rig, reason, finish):
    test = rig([["finish", reason], ["hang"]])
    assert (converse(test).finish, billed(test)) == (finish, (1, False, "stream"))


def test_requests_that_the_cli_makes_by_itself_are_held_to_the_ceiling(rig):
    test = rig([["finish", "tool_use"], ["finish", "tool_use"], ["hang"]], calls=2)
    with pytest.raises(BudgetExhausted):
        converse(test)
    assert test.rows()[0]["calls"] == 2


def test_a_full_window_asks_for_a_fresh_context(rig):
    with pytest.raises(ContextOverflow):
        converse(rig([READ], model="small"))


def test_a_decision_is_paid_for_once(rig):
    test = rig([READ])
    for _ in range(2):
        conversation = Conversation("Decide.", [ToolSpec("read", "Read.", {"type": "object"})])
        conversation.add_user("The evidence.")
        with test.client.launch("verify", "verifier", kind="decision") as launch:
            assert launch.ask(conversation).tool_calls[0].name == "read"
    assert [(row["kind"], row["calls"]) for row in test.rows()] == [("decision", 1), ("decision", 0)]
    assert test.fakes.requests == 1


@pytest.mark.parametrize("marker", ["AGENTS.md", ".git/HEAD"])
def test_no_launch_starts_below_instructions_or_in_the_tree(user, monkeypatch, marker):
    checkout = user.tree({marker: "", "tmp/file": ""}, "c")
    monkeypatch.setattr(folders, "_LONGEST_PLACE", 1000)
    monkeypatch.setenv("TMPDIR", str(checkout / "tmp"))
    assert not folders.neutral_root(user.workspace).is_relative_to(checkout)
    assert not folders.neutral_root(Path("/tmp")).is_relative_to("/tmp")


def test_a_sweep_spares_live_launches(user):
    with folders.launch_folder(folders.neutral_root(user.workspace)) as folder:
        folders.sweep()
        assert folder.exists()
