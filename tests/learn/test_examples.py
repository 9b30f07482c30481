import shutil
import subprocess
from contextlib import closing

import pytest

from ousast.board import open_board
from ousast.errors import UsageError
from ousast.findings.crashes import Crashes, DriverVerdict, FiledCrash, FindingStatus
from ousast.findings.decisions import Decision, Decisions
from ousast.learn.examples import Excerpt
from ousast.learn.label_files import from_file
from ousast.learn.store import Store
from ousast.runners.harness import Origin
from ousast.workspace import Workspace, find_target

FLAWED = "int pick(int *table, int at) {\n    return table[at];\n}\n"
MENDED = FLAWED.replace("    return", "    if (at > 7) return 0;\n    return")


def stored(user):
    with closing(Store(Workspace(user.workspace))) as store:
        return store.examples()


def functions(result):
    return "".join(f"int f{number}(void) {{\n    return {result};\n}}\n" for number in range(5))


def test_a_fix_gives_both_sides_and_a_sweep_gives_none(user, commit):
    commit("Start", {"pick.c": FLAWED, "many.c": functions(0)})
    commit("Fix an out-of-bounds read", {"pick.c": MENDED})
    tree = commit("Security sweep", {"many.c": functions(1)})

    added = user.json("ousast", "learn", "add", "--history", "--target", tree)
    assert list(added["batches"].values()) == [2]
    assert {(one.family, one.flawed, one.excerpt) for one in stored(user)} == {
        ("out-of-bounds", True, Excerpt(FLAWED.strip(), 1)),
        ("out-of-bounds", False, Excerpt(MENDED.strip(), 2)),
    }
    assert "changes 5 functions" in user.run("ousast", "learn", "add", "--fix", "HEAD", status=2).stderr
    named = user.json("ousast", "learn", "add", "--fix", "HEAD", "--function", "f3", "--family", "CWE-78")
    assert {one.family for one in stored(user)} == {"out-of-bounds", "command-injection"}
    user.run("ousast", "learn", "forget", *named["batches"])
    assert len(stored(user)) == 2


def test_history_is_read_in_any_language(user, commit):
    code = "import os\n\n\ndef show(name):\n    os.system('cat ' + {})\n"
    commit("Start", {"show.py": code.format("name")})
    tree = commit("Prevent command injection", {"show.py": code.format("quote(name)")})
    user.run("ousast", "learn", "add", "--history", "--target", tree)
    assert {(one.flawed, "quote" in one.excerpt.text) for one in stored(user)} == {(True, False), (False, True)}


def test_boards_give_proofs_and_decisions_but_nothing_that_rests_on_a_model(user):
    target = find_target(str(user.tree({"pick.c": MENDED})), user.workspace)
    fields = dict.fromkeys(FiledCrash._fields) | {
        "kind": "heap-buffer-overflow",
        "file": "pick.c",
        "line": 2,
        "frames": [],
    }
    proved = FiledCrash(**fields)._replace(id="proved", status=FindingStatus.FIXED, origin=Origin.PROGRAM)
    vouched_for = proved._replace(
        id="vouched", status=FindingStatus.CONFIRMED, origin=Origin.MODEL, review=DriverVerdict.SOUND
    )
    with closing(open_board(target)) as board:
        crashes = Crashes(target, board)
        for entry in (proved, vouched_for._replace(line=1)):
            crashes.save(entry)
            crashes.folder(entry).mkdir(parents=True)
            where = "".join(f"  {number:5}  {text}\n" for number, text in enumerate(FLAWED.splitlines(), 1))
            (crashes.folder(entry) / "report.md").write_text(f"# Title\n\n## Where\n\n{where}\n## Stack\n")
        Decisions(target, board).make(Decision("lead", False, "Checked.", "read", "CWE-125", "pick.c", None, "", 0), 3)

    counts = user.json("ousast", "learn", "examples")
    assert counts["source"] == {"decision": {"flawed": 0, "safe": 1}, "proof": {"flawed": 1, "safe": 0}}
    assert counts["family"] == {"out-of-bounds": {"flawed": 1, "safe": 1}}
    assert Excerpt(FLAWED.strip(), 1) in [example.excerpt for example in stored(user)]


def test_a_second_checkout_and_a_plain_copy_are_the_same_repository(user, commit):
    first = commit("Start", {"pick.c": FLAWED})
    subprocess.run(["git", "clone", "-q", first, user.folder / "checkout"], env=user.env, check=True)
    subprocess.run(["git", "-C", user.folder / "checkout", "remote", "remove", "origin"], env=user.env, check=True)
    trees = [
        first,
        commit("Go on", {"pick.c": MENDED}, "checkout"),
        shutil.copytree(first, user.folder / "copy", ignore=shutil.ignore_patterns(".git")),
        user.tree({"pick.c": functions(0)}, "stranger"),
    ]
    for tree in trees:
        target = find_target(str(tree), user.workspace)
        with closing(open_board(target)) as board:
            Decisions(target, board).make(Decision("lead", True, "", "read", "", "pick.c", None, "", 0), 2)
    assert list(user.json("ousast", "learn", "examples")["repository"]) == ["checkout", "stranger"]


@pytest.mark.parametrize(
    "content",
    [
        b'repository,cwe,label,code,line\napi,CWE-89,flawed,"a(x)\nb(x)",2\n',
        b'\xef\xbb\xbfOur bugs\r\n\r\nRepo; CWE; Label; Code; Line\r\nacme/API;89;TRUE;"a(x)\r\nb(x)";2,0\r\n;;;;\r\n',
        'repository\tkind\tlabel\tcode\tline\napi\tSQL injection\t1\t"a(x)\nb(x)"\t2'.encode("utf-16"),
        b'\n{"repo": "https://host/acme/api.git", "cwe": 89, "label": true, "code": "  a(x)\\n  b(x)\\n", "line": 2}\n',
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    ((repository, family, flawed, _, excerpt, _),) = from_file(tmp_path / "file")
    assert (repository, family, flawed, excerpt) == ("api", "sql-injection", True, Excerpt("a(x)\nb(x)", 1))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'repo,label,code\napi,safe,"a\nb"\napi,maybe,c\n', "file, line 4: `label` is `maybe`"),
        (b"repo,label,code\napi,safe,f(a, b)\n", "line 2: there are more cells"),
        (b'repo,label,code\napi,safe,"f(\n', "line 2: the quotes"),
        (b"repo,label,code,line\napi,safe,f(),40\n", "line 2: `line` is `40`"),
        (b"repo,label,code\napi,safe,caf\xe9\n", "line 2: this is not UTF-8"),
        (b'{"repo": "api", "label": 0}\n', "line 1: `code` is missing"),
        (b'{"repo": "api", "label": 0, "code": "f()"}\n{"repo"\n', "line 2: this is not JSON"),
        (b"", "line 1: there is neither"),
        (b"title\nrepo;lable;code\n", "line 2: `lable` is not a column. Did you mean `label`"),
        (b"repo,code\n", "line 1: `label` is missing"),
        (b"repo,label,code,link,cve,famly\n", "line 1: `famly` is not a column. Did you mean `family`"),
        (b'{"repo": "api", "label": 0, "code": "f()", "lien": 1}', "line 1: `lien` is not a column"),
        (b'{"repo": "api", "repository": "x", "label": 0, "code": "f()"}', "two columns are named `repository`"),
        (b"repo,label,code\napi,vulnerble,f()\n", "line 2: .* Did you mean `vulnerable`"),
        (b"repo,label,code\napi,unsafe,f()\n", "line 2: .* Write flawed or safe"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, complaint):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UsageError, match=complaint):
        from_file(tmp_path / "file")
