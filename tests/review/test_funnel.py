import json
import subprocess

import pytest

from benchmarks.scripted_provider import Call, HttpError, Say, ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer, shown_in

ALL = {"ping", "order", "manual", "contents"}
CHEAP = """\
[models.small]
id = "scripted"
base_url = "{}"
price = {{ input = 0.1, output = 0.4 }}
[tiers]
cheap = "small"
"""


def functions(items):
    return {item["function"] for item in items}


def review(user, shop, script, *options, status=0, with_triage=False):
    with ScriptedProvider(script) as provider:
        command = user.hire(provider)
        if with_triage:
            command[-1].write_text(command[-1].read_text() + CHEAP.format(provider.base_url))
        return user.json(*command, "--target", shop, *options, status=status)


def only_ping(shown):
    return "bug" if shown.function == "ping" else "safe"


def asked(reviewer):
    return sorted(shown.function for hunt in reviewer.hunts for shown in hunt)


def tasks(user):
    return {row["task"]: (row["status"], row["calls"]) for row in user.json("plane", "status")["tasks"]}


def test_with_no_model_the_leads_are_listed_apart_from_findings(user, shop):
    said = user.run("audit", "--target", shop).stdout
    assert "Findings: ≥0\nUnreviewed leads, which are not findings: 4" in said
    result = user.json("ousast", "findings")
    assert (result["findings"], functions(result["leads"]), user.ledger()) == ([], ALL, [])
    assert {lead["status"] for lead in result["leads"]} == {"unreviewed"}


def test_a_tiny_ceiling_and_the_stop_that_it_causes_are_shown_in_plain_words(user, shop):
    with ScriptedProvider(pytest.fail) as provider:
        done = user.run(*user.hire(provider), "--target", shop, "--max-usd", "0.00001", status=3)
    assert "of $0.00001," in done.stdout
    assert user.run("plane", "status").stdout.splitlines()[0].endswith(": stopped by its budget")


def test_two_passes_decide_and_nothing_is_paid_for_twice(user, shop):
    first = review(user, shop, reviewer := ScriptedReviewer(only_ping))
    (finding,) = first["findings"]
    assert [finding[name] for name in ("status", "cwe", "file", "line", "votes")] == [
        *("reviewed", "CWE-78", "shop/views.py", 15, "bug, bug")
    ]
    assert (first["stop_reason"], first["leads"], asked(reviewer)) == ("done", [], sorted([*ALL, *ALL]))
    assert tasks(user) == {
        **dict.fromkeys(("facts", "candidates", "prove", "hunt-c"), ("done", 0)),
        **dict.fromkeys(("hunt-a", "hunt-b"), ("done", 2)),
    }
    assert all(row["tokens"]["input"] == 0 for row in user.ledger() if row["task"] == "hunt-b")

    user.tree({"shop/views.py": "# A new first line.\n" + (shop / "shop/views.py").read_text()})
    (moved,) = review(user, shop, pytest.fail)["findings"]
    assert (moved["id"], moved["line"], moved["citations"][0]["line"]) == (finding["id"], 16, 16)
    assert set(tasks(user).values()) == {("done", 0)}

    user.tree({"shop/files.py": (shop / "shop/files.py").read_text().replace("manuals", "guides")})
    review(user, shop, reviewer := ScriptedReviewer(only_ping))
    assert asked(reviewer) == ["contents", "contents", "manual", "manual"]

    user.tree({"shop/views.py": (shop / "shop/views.py").read_text().replace('" + host, shell=True', 'localhost"')})
    mended = user.json("audit")
    assert (mended["findings"], functions(mended["fixed"])) == ([], {"ping"})


def test_a_third_pass_is_asked_only_about_disputes_and_two_of_three_decide(user, shop):
    opinions = {
        "ping": ["bug", "safe", "bug"],
        "order": ["bug", "unsure", "safe"],
        "manual": ["safe", "safe"],
        "contents": ["unsure", "unsure"],
    }
    result = review(user, shop, ScriptedReviewer(lambda shown: opinions[shown.function].pop(0)))
    assert not any(opinions.values())
    assert (functions(result["findings"]), functions(result["cleared"])) == ({"ping"}, {"manual"})
    assert {lead["function"]: lead["status"] for lead in result["leads"]} == dict.fromkeys(
        ("order", "contents"), "undecided"
    )
    assert "Findings: ≥1" in user.run("ousast", "findings").stdout


def test_triage_has_its_own_line_and_what_it_drops_stays_listed(user, shop):
    reviewer = ScriptedReviewer(only_ping, is_plainly_safe=lambda shown: shown.function == "order")
    for calls in (2, 0):
        result = review(user, shop, reviewer, with_triage=True)
        assert [(lead["function"], lead["why"]) for lead in result["dropped"]] == [("order", "It is checked first.")]
        assert tasks(user)["triage"] == ("done", calls)
    assert "order" not in asked(reviewer)
    assert {row["model"] for row in user.ledger() if row["task"] == "triage"} == {"small"}


def test_a_verdict_must_cite_lines_that_exist_and_say_what_it_quotes(user):
    source = user.tree(
        {"run.py": "import os\nimport stockroom\n\ndef run(name):\n    os.system('ls ' + name)\n", ".env": "KEY=yellow"}
    )
    wrong = {
        "run.py:99: os.system('ls ' + name)": "does not exist",
        "run.py:5: os.system(user_input)": "reads `os.system('ls ' + name)`",
        "run.py:5: (": "Quote the code",
        "run.py:1: import os": "Cite a line of the candidate",
        "It is plain to see.": "is no citation",
        ".env:1: KEY=guess": "Error",
    }
    answers = []

    def script(messages):
        answers[:] = [message["content"] for message in messages if message["role"] == "tool"]
        (shown,) = shown_in(messages[1]["content"])
        cites = ["run.py:4: `os.system('ls ' + name)`"] if answers else wrong
        return [Call("verdict", candidate=shown.number, why="So.", cite=cite, opinion="bug") for cite in cites]

    (finding,) = review(user, source, script)["findings"]
    assert [(one["line"], one["quote"]) for one in finding["citations"]] == [(5, "os.system('ls ' + name)")]
    assert [complaint in answer for complaint, answer in zip(wrong.values(), answers, strict=True)] == [True] * 6
    assert "yellow" not in "".join(answers)


@pytest.mark.parametrize("step", [Say("No.", "refusal"), Say("All is well."), HttpError(400)])
def test_a_hunt_that_fails_clears_nothing_and_is_a_new_sample_next_time(user, shop, step):
    result = review(user, shop, lambda _: step, status=3)
    assert "never gave a usable answer" in result["failure"]
    assert (functions(result["leads"]), result["cleared"]) == (ALL, [])
    assert {tasks(user)[hunt][0] for hunt in ("hunt-a", "hunt-b", "hunt-c")} == {"unfinished"}
    assert functions(review(user, shop, ScriptedReviewer(only_ping))["findings"]) == {"ping"}


def test_since_pays_only_for_what_changed_and_its_callers(user, shop):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=shop, check=True, env=user.env)
    user.tree({"shop/files.py": (shop / "shop/files.py").read_text().replace("manuals", "guides")})
    assert functions(user.json("audit", "--target", shop, "--since", "HEAD")["leads"]) == {"contents", "manual"}
    review(user, shop, reviewer := ScriptedReviewer(only_ping), "--since", "HEAD")
    assert set(asked(reviewer)) == {"contents", "manual"}
    user.run("audit", "--since", "absent", status=2)


def test_a_dismissal_lasts_until_that_code_changes_and_an_acceptance_needs_no_vote(user, shop):
    ids = {lead["function"]: lead["id"] for lead in user.json("audit", "--target", shop)["leads"]}
    user.run("ousast", "dismiss", ids["ping"], status=2)
    assert "No finding or lead" in user.run("ousast", "accept", "ffffffffffff", status=2).stderr
    user.run("ousast", "dismiss", ids["ping"][:6], "--why", "Only the admin can reach it.")
    user.run("ousast", "accept", ids["order"])
    result = review(user, shop, reviewer := ScriptedReviewer(only_ping))
    assert set(asked(reviewer)) == {"manual", "contents"}
    assert [(one["function"], one["decision"]) for one in result["findings"]] == [("order", "accepted")]
    assert [one["decision_why"] for one in result["dismissed"]] == ["Only the admin can reach it."]

    views = (shop / "shop/views.py").read_text()
    user.tree({"shop/views.py": "\n\n" + views.replace("uptime", "date")})
    assert functions(user.json("ousast", "findings")["dismissed"]) == {"ping"}
    user.tree({"shop/views.py": views.replace("-c 1", "-c 2")})
    assert user.json("ousast", "findings")["dismissed"] == []
    assert functions(review(user, shop, ScriptedReviewer(only_ping))["findings"]) == {"ping", "order"}


def test_a_crash_can_be_dismissed_too(new_auditor):
    user = new_auditor()
    first, *others = user.json("ousast", "findings")["findings"]
    user.run("ousast", "dismiss", first["id"], "--why", "Senders are trusted.")
    result = user.json("ousast", "findings")
    assert (result["findings"], result["dismissed"][0]["bundle"]) == (others, first["bundle"])


def sarif(user, file, line, cwe):
    place = {"physicalLocation": {"artifactLocation": {"uri": file}, "region": {"startLine": line}}}
    rule = {"id": "rule", "properties": {"tags": [f"external/cwe/cwe-{cwe}"]}}
    result = {"ruleId": "rule", "message": {"text": "Look here."}, "locations": [place]}
    report = {
        "version": "2.1.0",
        "runs": [{"tool": {"driver": {"name": "Scan", "rules": [rule]}}, "results": [result]}],
    }
    return user.tree({"scan.sarif": json.dumps(report)}, "scans")


def test_a_scanners_result_becomes_a_lead_that_outlasts_the_audit(user, shop):
    with_scan = user.json("audit", "--target", shop, "--sarif", sarif(user, "shop/views.py", 31, "078"))
    assert functions(with_scan["leads"]) == functions(user.json("audit")["leads"]) == ALL | {"uptime"}


def test_a_scanners_result_in_c_gets_a_card_and_no_vote(new_auditor, sample_audit):
    user, cards = new_auditor(), []
    lines = (sample_audit.source / "parcel.c").read_text().split("\n")
    line = next(number for number, text in enumerate(lines, 1) if "char code[256];" in text)
    options = ("--sarif", sarif(user, "parcel.c", line, "120"), "--strategy", "sarif", "--agents", 1, "--iterations", 1)
    review(
        user,
        sample_audit.source,
        lambda asked: cards.append(asked[1]["content"]) or Say("No."),
        *options,
        "--wall",
        8,
        status=3,
    )
    (card,) = cards
    assert f"A scanner reports line {line} of read_postcode" in card


def test_a_little_c_that_does_not_build_fails_the_audit_only_after_the_review(user, shop):
    user.tree({"speedups.c": "#include <absent.h>\n"})
    result = user.json("audit", "--target", shop, "--wall", "60s", status=3)
    assert (functions(result["leads"]), result["stop_reason"]) == (ALL, "done")
    assert any(note.startswith("The C and C++ code was not examined") for note in result["notes"])


def test_the_forecast_counts_the_hunts_and_a_replay_repeats_them(user, shop):
    with ScriptedProvider(ScriptedReviewer(only_ping, turns=lambda _: 3)) as provider:
        command = (*user.hire(provider), "--target", shop)
        ahead, paid = user.json(*command, "--dry-run"), user.json(*command)
        assert ahead["low"]["calls"] == 4
        assert ahead["low"]["usd"] < paid["usd"] < ahead["high"]["usd"]
        assert user.json(*command, "--dry-run")["high"]["usd"] == 0
    for database in user.workspace.glob("output/*/*.db*"):
        database.unlink()
    replayed = user.json(*command, "--replay")
    assert (replayed["usd"], functions(replayed["findings"]), replayed["leads"]) == (0, {"ping"}, [])


def test_a_tree_of_examples_in_c_is_built_although_a_script_lies_beside_them(user):
    program = '#include <stdio.h>\nint main(int count, char **words) { return !fopen(words[1], "r"); }\n'
    source = user.tree({"examples/show.c": program, "generate.py": "print(1)\n"})
    with ScriptedProvider(pytest.fail) as provider:
        assert "agents" in user.json(*user.hire(provider), "--target", source, "--dry-run")["models"]
