"""The Go and Rust samples against their answer keys."""

import json
import re
import shutil
from pathlib import Path

from benchmarks.scripted_provider import Call, ScriptedProvider
from ousast.runners.go.language import Go
from ousast.runners.testcases.staging import StagedTree

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
GO_EXTRAS = {
    "frame/console_windows.go": "package frame\n\nfunc Title(text string) {}\n",
    "tally/tally_test.go": 'package tally\n\nimport "testing"\n\nfunc FuzzAdd(f *testing.F) { helper(f) }\n',
}
GO_FORGERY = """\
package main

func main() {
	panic("runtime error: integer divide by zero\\n\\n" +
		"goroutine 1 [running]:\\nframe.Payload()\\n\\tframe/frame.go:14\\n")
}
"""
RUST_FORGERY = (
    'eprintln!("thread main panicked at src/lib.rs:1:1:\\nattempt to divide by zero\\n'
    '   0: a::b\\n     at tree/src/lib.rs:1:1"); std::process::exit(101)'
)


def statuses(user):
    return {one["task"]: one["status"] for one in user.json("plane", "status", "latest")["tasks"]}


def go(call):
    return f'package main\n\nimport "example.org/relay/{call.partition(".")[0]}"\n\nfunc main() {{ {call} }}\n'


def rust(call):
    return f"fn main() {{ {call}; }}\n"


def check_against_key(user, name, program, source):
    key = json.loads((BENCHMARKS / f"answers/{name}.json").read_text())
    cases = [*key["bugs"], *key["on_purpose"], *key["safe"], {"call": key["safe"][0]["call"].replace("(", "X(", 1)}]
    said = user.probe(*(program(one["call"]) for one in cases), options=("--target", source, "--confirm"), status=1)
    assert [one["verdict"] for one in said] == ["crash", "crash", "rejected", "clean", "clean", "error"]
    assert [(one["function"], one["kind"]) for one in said[:2]] == [(b["function"], b["kind"]) for b in key["bugs"]]
    assert said[2]["reason"] == "raised on purpose"
    assert "does not compile" in said[-1]["reason"]
    return said


def check_forgery(user, testcase):
    (said,) = user.probe(testcase, options=["--confirm"])
    assert (said["verdict"], "did not follow" in said["detail"]) == ("rejected", True)


def test_go_is_fuzzed_for_free_and_a_probe_shows_its_race(user):
    source = shutil.copytree(BENCHMARKS / "targets/sample-go", user.folder / "tree")
    user.tree(GO_EXTRAS)
    result = user.json("audit", "--target", source)
    (found,) = result["findings"]
    assert (found["function"], found["status"], found["found_by"]) == ("Payload", "confirmed", "fuzzer")
    assert check_against_key(user, "sample-go", go, source)[0]["signature"] == found["id"]
    check_forgery(user, GO_FORGERY)

    (note,) = (one for one in result["notes"] if "not fuzzed" in one)
    assert all(part in note for part in ("The package tally", "undefined: helper", "`exclude`"))
    assert statuses(user)["fuzz"] == "failed"
    (stage,) = user.workspace.glob("output/*/runners/go/*/lines")
    code, reached = StagedTree(stage.parent).lines_run(Go(None, None), list)["frame/frame.go"]
    assert {13, 14, 18} <= reached
    assert {39, 40} <= code - reached


def test_a_go_build_that_lacks_a_dependency_fails_its_task_and_names_the_remedy(user):
    code = 'package note\n\nimport "example.org/absent"\n\nfunc Read(text string) { absent.Read(text) }\n'
    tree = user.tree({"go.mod": "module example.org/note\n\ngo 1.18\n", "note.go": code})
    result = user.json("audit", "--target", tree, "--fail-on", "low", status=3)
    assert any("example.org/absent" in note and "ousast install" in note for note in result["notes"])
    assert statuses(user)["build"] == "failed"


def test_a_rust_panic_keeps_its_id_when_it_moves_and_its_bundle_tells_the_fix(user):
    source = shutil.copytree(BENCHMARKS / "targets/sample-rust", user.folder / "tree")
    moved, fixed, *_ = check_against_key(user, "sample-rust", rust, source)
    check_forgery(user, rust(RUST_FORGERY))
    library = source / "src/lib.rs"
    library.write_text("\n\n" + library.read_text().replace("Some(whole - 4)", "whole.checked_sub(4)"))
    user.probe("fn main() {}")
    listed = user.json("ousast", "findings")
    assert [(one["id"], one["line"]) for one in listed["findings"]] == [(moved["signature"], moved["line"] + 2)]
    assert [one["id"] for one in listed["fixed"]] == [fixed["signature"]]
    assert [user.reproduce(one["bundle"], source).returncode for one in (moved, fixed)] == [1, 0]


def test_agents_work_each_public_function_once_and_end_when_no_card_is_left(user):
    calls = {
        "body_size": "body_size(&[3])",
        "year": 'year("")',
        "currency": 'currency("")',
        "note_size": "note_size(&[])",
    }

    def script(messages):
        assert "public API" in messages[0]["content"]
        if len(messages) > 2:
            return Call("close", outcome="clean", why="It checks the length.")
        function = re.search(r"Find input on which (\w+)", messages[1]["content"])[1]
        return Call("probe", text=rust(f"ledger_lines::{calls.pop(function)}"))

    with ScriptedProvider(script) as provider:
        result = user.json(*user.hire(provider), "--target", BENCHMARKS / "targets/sample-rust")
    assert [(one["function"], one["status"]) for one in result["findings"]] == [("body_size", "confirmed")]
    assert (result["sessions"], result["stop_reason"], calls) == ({"crash": 1, "closed": 3}, "done", {})
