import subprocess
from pathlib import Path

from tests.audit.mixed import BUGS, MIXED, audit_until_all_are_found


def test_one_audit_fuzzes_c_and_go_and_proves_python(user):
    outcome = audit_until_all_are_found(user)
    assert {(one["file"], one["status"]) for one in outcome["findings"]} == {(file, "confirmed") for file in BUGS}
    assert {harness["name"] for harness in outcome["harnesses"]} == {"tag_parse", "service/wire/Kind"}
    (in_go,) = (one for one in outcome["findings"] if one["file"].endswith(".go"))
    assert user.reproduce(in_go["bundle"], user.folder / "tree").returncode == 1

    program = user.tree({"case.go": Path(in_go["input"]).read_bytes(), "case.py": "print()"}, "testcases")
    assert user.json("probe", program / "case.go", status=1)["signature"] == in_go["id"]
    assert "--harness python" in user.run("probe", program / "case.py").stderr
    with user.settings('[runner]\nenv = { MODE = "test" }\n'):
        assert user.probe(b"T\x04", options=("--harness", "tag_parse"), status=1)[0]["function"] == "tag_parse"


def test_a_go_module_that_does_not_build_is_a_gap_and_stops_no_other(user):
    files = {path.replace("service", "my service"): text for path, text in MIXED.items() if "service" in path}
    files |= {"b/go.mod": "module b\n", "b/b.go": "package b\n\nfunc Read(text string) { missing() }\n"}
    outcome = user.json("audit", "--target", user.tree(files))
    assert [finding["file"] for finding in outcome["findings"]] == ["my service/wire/wire.go"]
    assert any("The package b was not fuzzed" in note and "undefined: missing" in note for note in outcome["notes"])


def test_a_change_to_c_alone_builds_no_go(user):
    tree = user.tree(MIXED | {"service/wire/wire.go": "package wire\n\nfunc Kind(data []byte) { missing() }\n"})
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm base"):
        subprocess.run(["git", *words.split()], cwd=tree, check=True)
    user.tree({"tag.c": MIXED["tag.c"].replace("& 7", "& 3")})
    user.tree({"free.toml": 'since = "HEAD"\n[tasks.facts]\n[tasks.build]\n[tasks.candidates]\n'}, ".")
    user.probe(b"T", options=("--target", tree))
    (user.workspace / "output/tree/runners/go").mkdir(parents=True)  # As if Go had been probed, and were due a check.
    outcome = user.json("plane", "run", user.folder / "free.toml")
    assert not any("go testcase" in note for note in outcome["notes"])
    user.tree({"service/go.mod": "module example.org/renamed\n"})
    assert any("No go testcase" in note for note in user.json("plane", "run", user.folder / "free.toml")["notes"])


def test_a_named_language_is_the_only_one_that_is_built(user):
    tree = user.tree(MIXED)
    settings = user.tree({"python.toml": '[runner]\nlanguage = "python"\n'}, ".") / "python.toml"
    outcome = user.json("audit", "--target", tree, "--settings", settings)
    assert [one["file"] for one in outcome["findings"]] == ["shipping/__init__.py"]
    assert any("The C and C++ code was not built" in note for note in outcome["notes"])
