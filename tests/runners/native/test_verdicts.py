"""One build of programs/modes.c serves every test here, so each brings inputs of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

MODES = (Path(__file__).parent / "programs/modes.c").read_text()

PROBE = Path(__file__).parents[3] / "bin/probe"
# A child's peak memory starts at its parent's, so it is started by a small process and not by the tests.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="module")
def user(new_user):
    user = new_user()
    user.run("ousast", "findings", "--target", user.tree({"modes.c": MODES}))
    return user


def filed(user, section):
    return {entry["id"]: entry for entry in user.json("ousast", "findings")[section]}


def test_a_clean_input_is_remembered_by_its_content(user):
    first, twin = user.probe("hello", "hello")
    (again,) = user.probe("hello")
    assert [one["verdict"] for one in (first, twin, again)] == ["clean"] * 3
    assert [one["repeat"] for one in (first, twin, again)] == [False, True, True]
    assert sum("hello" in row for row in user.json("state", "show-recent")["probes"]) == 1


def test_a_crash_has_a_kind_an_access_and_only_the_targets_frames(user):
    (crash,) = user.probe("freed", status=1)
    assert (crash["verdict"], crash["kind"], crash["access"]) == ("crash", "heap-use-after-free", "READ")
    assert crash["frames"] == ["use_after_free", "main"]
    assert MODES.splitlines()[crash["line"] - 1].strip() == "return gone[0];"
    assert crash["signature"] not in filed(user, "findings")
    assert user.probe("freed", status=1) == [crash | {"repeat": True}]
    assert "add --confirm" in user.run("probe", crash["testcase"], status=1).stdout

    (confirmed,) = user.probe("freed", options=["--confirm"], status=1)
    finding = filed(user, "findings")[crash["signature"]]
    assert (finding["status"], finding["cwe"], finding["severity"]) == ("confirmed", "CWE-416", "high")
    assert (finding["found_by"], finding["bundle"]) == ("probe", confirmed["bundle"])


def test_a_program_that_prints_a_report_has_not_crashed(user):
    assert user.probe("pretend")[0]["verdict"] == "clean"


def test_a_death_without_a_report_is_an_error_and_is_not_remembered(user):
    for _ in range(2):
        (killed,) = user.probe("killed", status=3)
        assert (killed["verdict"], killed["repeat"]) == ("error", False)


def test_one_bug_through_two_callers_is_one_finding(user):
    left, right = user.probe("left", "right", options=["--confirm"], status=1)
    assert (left["frames"][1], right["frames"][1]) == ("left_caller", "right_caller")
    assert left["signature"] == right["signature"]
    assert [one["function"] for one in filed(user, "findings").values()].count("store") == 1


def test_two_bugs_in_one_function_stay_two(user):
    first, second = user.probe("first", "second", status=1)
    assert first["frames"] == second["frames"]
    assert first["signature"] != second["signature"]


def test_two_bugs_that_share_a_copy_helper_stay_two(user):
    name, title = user.probe("name", "title", status=1)
    assert name["frames"][0] == title["frames"][0] == "copy"
    assert (name["function"], title["function"]) == ("copy_name", "copy_title")
    assert name["signature"] != title["signature"]


def test_only_an_address_near_zero_is_null(user):
    addresses = ("0", "40", "100000", "4141414141414141")
    verdicts = user.probe(*(f"load {address}" for address in addresses), status=1)
    assert [one["verdict"] for one in verdicts] == ["rejected", "rejected", "crash", "crash"]
    assert verdicts[0]["signature"] != verdicts[2]["signature"]


def test_each_low_value_crash_is_rejected_once_with_its_reason_and_input(user):
    reasons = {
        "load 0 ": "null dereference",
        "assert": "assertion or abort",
        "exhaust": "out of memory",
        "recurse": "plain recursion",
    }
    verdicts = user.probe(*reasons, options=["--confirm"])
    assert [(one["verdict"], one["reason"]) for one in verdicts] == [("rejected", why) for why in reasons.values()]
    rejected = filed(user, "rejected")
    for mode, verdict in zip(reasons, verdicts, strict=True):
        entry = rejected[verdict["signature"]]
        assert Path(entry["input"]).read_text().startswith(mode.strip())
        assert entry["denial_of_service"]

    later = user.probe(*(f"{mode} again" for mode in reasons), options=["--confirm"])
    assert [one["signature"] for one in later] == [one["signature"] for one in verdicts]
    assert filed(user, "rejected") == rejected
    assert not rejected.keys() & filed(user, "findings").keys()
    denials = user.run("ousast", "findings").stdout.partition("Denial of service")[2].partition("Rejected")[0]
    assert "plain recursion in descend" in denials


def test_a_crash_that_never_shows_again_is_rejected_as_flaky(user):
    (verdict,) = user.probe("flaky", options=["--confirm"])
    assert (verdict["verdict"], verdict["reason"]) == ("rejected", "flaky")
    assert not filed(user, "rejected")[verdict["signature"]]["denial_of_service"]
    assert "flaky in flaky" in user.run("ousast", "findings").stdout.partition("Rejected")[2]


def test_a_memory_bug_behind_an_assertion_is_a_crash(user):
    (crash,) = user.probe("hidden", status=1)
    assert (crash["kind"], crash["function"]) == ("heap-buffer-overflow", "assertion_before_a_bug")


def test_a_hang_is_a_timeout_and_leaves_no_process(new_user):
    user = new_user()  # A hang on file would be run again, at length, by the tests that follow.
    user.run("ousast", "findings", "--target", user.tree({"modes.c": MODES}))
    with user.settings("timeout = 0.2"):
        hang, after = user.probe("spin", "after the hang")
    assert (hang["verdict"], hang["function"], after["verdict"]) == ("timeout", "spin", "clean")
    user.wait_for(lambda: not user.jobs(), 5)


def test_a_suppressed_function_goes_to_the_rejected_index(user):
    with user.settings('suppress = ["copy_n*"]'):
        name, title = user.probe("name suppressed", "title not", status=1)
    assert (name["verdict"], title["verdict"]) == ("rejected", "crash")
    assert "suppressed" in name["reason"]


def test_a_crash_after_200_mb_of_output_is_seen_and_little_is_kept(user):
    user.probe("so that the compiler's memory is not counted")
    command = [sys.executable, "-c", MEASURED, PROBE, user.testcase("flood"), "--json"]
    said = subprocess.check_output(command, cwd=user.workspace, env=user.env)
    crash, peak_kilobytes = map(json.loads, said.splitlines())
    assert (crash["verdict"], crash["function"]) == ("crash", "flood")
    assert peak_kilobytes < 150_000
    assert sum(path.stat().st_size for path in user.workspace.rglob("*") if path.is_file()) < 50 << 20


def test_want_says_whether_a_function_was_reached_and_how_near_it_came(user):
    verdicts = user.probe("room key", "room", "elsewhere", options=["--want", "inner_room"])
    assert [(one["verdict"], one["reached"], one["closest"]) for one in verdicts] == [
        ("clean", True, "inner_room"),
        ("missed", False, "outer_room"),
        ("missed", False, "main"),
    ]


def test_a_bundle_holds_a_minimised_input_and_reproduces_without_ousast(user):
    padded = "padding " * 20 + "NEEDLE" + " padding" * 20
    bundle = Path(user.probe(padded, options=["--confirm"], status=1)[0]["bundle"])
    smaller = (bundle / "input").read_text()
    assert "NEEDLE" in smaller
    assert len(smaller) < len(padded)
    assert "5 of 5" in (bundle / "report.md").read_text()
    assert "needle modes.c:" in (bundle / "sanitizer.txt").read_text()

    clean = user.tree({"modes.c": MODES}, "a clean copy")
    broken = user.reproduce(bundle, clean)
    assert (broken.returncode, "heap-buffer-overflow" in broken.stderr) == (1, True)
    assert [path.name for path in clean.iterdir()] == ["modes.c"]
    fixed = user.tree({"modes.c": MODES.replace("table[8]", "table[7]")}, "fixed")
    assert user.reproduce(bundle, fixed).returncode == 0
    assert user.reproduce(bundle, user.tree({"modes.c": "not C"}, "broken")).returncode == 3
    assert user.reproduce(bundle, user.folder / "absent").returncode == 2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["absent.bin"], "absent.bin is not a file"),
        (["--harness", "mode"], "Did you mean `modes`?"),
        (["--want", "nowhere"], "no function `nowhere`"),
    ],
)
def test_a_wrong_call_is_explained(user, options, named):
    assert named in user.run("probe", user.testcase("hello"), *options, status=2).stderr
