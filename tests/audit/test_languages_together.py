from tests.audit.mixed import BUGS, MIXED, audit_until_all_are_found


def test_one_audit_fuzzes_c_and_go_and_proves_python(user):
    outcome = audit_until_all_are_found(user)
    assert {(one["file"], one["status"]) for one in outcome["findings"]} == {(file, "confirmed") for file in BUGS}
    assert {harness["name"] for harness in outcome["harnesses"]} == {"tag_parse", "service/wire/Kind"}
    (in_go,) = (one for one in outcome["findings"] if one["file"].endswith(".go"))
    assert user.reproduce(in_go["bundle"], user.folder / "tree").returncode == 1


def test_a_named_language_is_the_only_one_that_is_built(user):
    tree = user.tree(MIXED)
    settings = user.tree({"python.toml": '[runner]\nlanguage = "python"\n'}, ".") / "python.toml"
    outcome = user.json("audit", "--target", tree, "--settings", settings)
    assert [one["file"] for one in outcome["findings"]] == ["shipping/__init__.py"]
    assert any("The C and C++ code was not built" in note for note in outcome["notes"])
