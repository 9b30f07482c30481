"""`peek` and `search`, and through them the rules that choose a workspace and a target."""

import re
import subprocess

import pytest

SOURCE = "#define LIMIT 8\n\nint clamp(int value) {\n    return value > LIMIT ? LIMIT : value;\n}\n"


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def source(user):
    return user.tree({"src/clamp.c": SOURCE, "other.c": "int other = LIMIT;\n"})


def test_peek_shows_a_symbol_a_range_or_a_file_and_the_only_target_needs_no_name(user, source):
    symbol = user.run("peek", "clamp", "--target", source).stdout
    assert symbol.splitlines()[:2] == ["src/clamp.c:3-5 clamp", "3 int clamp(int value) {"]
    assert user.run("peek", "src/clamp.c:3-5").stdout.splitlines()[1:] == symbol.splitlines()[1:]
    assert "#define LIMIT 8" in user.run("peek", "src/clamp.c", "--target", "tree").stdout
    assert "nothing_like_it" in user.run("peek", "nothing_like_it", status=2).stderr


def test_search_names_the_function_and_can_be_narrowed(user, source):
    everywhere = user.run("search", "LIM.T", "--target", source).stdout
    assert "clamp:" in everywhere
    assert "other.c" in everywhere
    assert "other.c" not in user.run("search", "LIM.T", "--path", "src").stdout


def test_answers_are_capped_and_cannot_drive_the_terminal(user):
    source = user.tree({"long.c": "int many; /* \x1b[2J */\n" * 5000})
    for call in (["peek", "long.c"], ["search", "many"]):
        said = user.run(*call, "--target", source).stdout
        assert 0 < said.count("many") <= 400
        assert len(said) <= 16_000
        assert "\x1b" not in said


def test_secret_files_and_what_lies_outside_the_target_are_not_served(user, source):
    home = user.tree({"canary.c": "int yellow;"}, "home")
    user.tree({".env": "TOKEN=yellow", "id_rsa": "yellow"})
    (source / "link.c").symlink_to(home / "canary.c")
    (source / "folder").symlink_to(home)
    for ref in (".env", "id_rsa", "link.c", "folder/canary.c", "../home/canary.c", home / "canary.c"):
        refusal = user.run("peek", ref, "--target", source, status=2)
        assert "yellow" not in refusal.stdout + refusal.stderr
    assert "yellow" not in user.run("search", "yel+ow").stdout


def test_the_workspace_keeps_itself_out_of_git_and_the_tree_is_not_written(user, source):
    before = files_in(source)
    subprocess.run(["git", "init", "-q", user.workspace], check=True)
    user.run("peek", "clamp", "--target", source)
    assert sorted(path.name for path in user.workspace.iterdir()) == [".git", "logs", "output"]
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=user.workspace) == b""
    assert files_in(source) == before


def test_the_flag_comes_before_the_variable_and_both_before_the_working_directory(user, source):
    env = {"OUSAST_WORKSPACE": str(user.folder / "by-variable")}
    user.run("peek", "clamp", "--target", source, "--workspace", user.folder / "by-flag", env=env)
    assert [path.parent.name for path in user.folder.glob("*/output")] == ["by-flag"]
    user.run("peek", "clamp", "--target", source, env=env)
    assert sorted(path.parent.name for path in user.folder.glob("*/output")) == ["by-flag", "by-variable"]


def test_inside_the_target_the_workspace_is_private_and_what_the_tree_ships_is_ignored(user, source):
    decoy = user.tree({"decoy.c": "int clamp(void) { return 0; }"}, "decoy")
    user.tree({"output/tree/source": str(decoy), "output/tree/target.toml": "not TOML"})
    before = files_in(source)
    assert "src/clamp.c" in user.run("peek", "clamp", "--target", ".", cwd=source).stdout
    for folder in (source, source / "src"):
        assert "src/clamp.c" in user.run("peek", "clamp", cwd=folder).stdout
    assert list(user.folder.glob("home/.local/state/ousast/*/output/tree"))
    refusal = user.run("peek", "clamp", "--target", source, "--workspace", source / "here", status=2)
    assert "inside the target" in refusal.stderr
    assert files_in(source) == before


def test_two_targets_of_one_name_are_kept_apart_and_one_must_be_chosen(user, source):
    twin = user.tree({"twin.c": SOURCE}, "elsewhere/tree")
    assert "src/clamp.c" in user.run("peek", "clamp", "--target", source).stdout
    assert "twin.c" in user.run("peek", "clamp", "--target", twin).stdout
    assert "Known targets: tree, tree-" in user.run("peek", "clamp", status=2).stderr
    source.rename(user.folder / "moved")
    assert "is not at" in user.run("peek", "clamp", "--target", "tree", status=2).stderr


def test_peek_shows_callers_or_an_outline_on_request(user, source):
    user.tree({"use.c": "int twice(int a) {\n    return clamp(a) + clamp(a);\n}\n"})
    for ref in ("clamp", "src/clamp.c:4"):
        callers = user.run("peek", ref, "--show", "callers", "--target", source).stdout
        assert callers == "use.c\n twice:\n  2 return clamp(a) + clamp(a);\n"
    assert "Nothing in the tree calls twice" in user.run("peek", "twice", "--show", "callers").stdout
    for ref in ("clamp", "src/clamp.c"):
        assert user.run("peek", ref, "--show", "outline").stdout == "src/clamp.c\n 1 LIMIT macro\n 3-5 clamp()\n"


def test_a_long_outline_says_how_to_get_the_rest(user):
    source = user.tree({"many.c": "".join(f"int f{number}(void) {{ return 0; }}\n" for number in range(1, 151))})
    *shown, cut = user.run("peek", "many.c", "--show", "outline", "--target", source).stdout.splitlines()
    rest = user.run("peek", cut.split()[-1].rstrip("]"), "--show", "outline").stdout.splitlines()
    assert shown[1:] + rest[1:] == [f" {number} f{number}()" for number in range(1, 151)]


def test_show_patch_is_capped_and_can_be_read_to_its_end(user, source):
    def commit(subject):
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", subject]):
            subprocess.run(["git", *words], cwd=source, check=True, env=user.env)

    commit("Start")
    user.tree({"other.c": "".join(f"int v{number}; /* \x1b */\n" for number in range(450)), ".env": "TOKEN=yellow"})
    commit("Add the variables")
    pages = [user.run("show-patch", "HEAD", "--target", source).stdout]
    while cut := re.search(r"\[cut; the rest has start=(\d+)\]", pages[-1]):
        pages.append(user.run("show-patch", "HEAD", "--start", cut[1]).stdout)
    whole = "".join(pages)
    assert "Add the variables" in pages[0]
    assert (len(pages) > 1, whole.count("+int v"), "yellow" in whole, "\x1b" in whole) == (True, 450, False, False)
    user.run("show-patch", "HEAD", "--start", "x", status=2)
    user.run("show-patch", "absent", status=2)
