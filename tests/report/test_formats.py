import base64
import hashlib
import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from urllib.parse import unquote_to_bytes

import pytest
from markdown_it import MarkdownIt

HOSTILE = "<script>alert(1)</script> [a](https://example.com) {0} \\ ``` \x1b[2J \u202e\n# <img src=x>"
FILE = "a b/$(id)'<img src=x>[l](u)#%.c"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def report(user, format, *options):
    return user.run("ousast", "report", "--format", format, *options).stdout


def sarif_run(user):
    log = json.loads(report(user, "sarif"))
    assert log["version"] == "2.1.0"
    (run,) = log["runs"]
    return run


@pytest.fixture
def hostile(user, plant):
    tree = user.tree({FILE: f"int a;\n{HOSTILE}\n"}, "it's $(a) <tree>")
    plant(tree).crash("aaaa1111", FILE, 2, HOSTILE, HOSTILE.encode() + b"\xff", HOSTILE)
    plant(tree).lead("bbbb2222", FILE, HOSTILE)
    plant(tree).lead("cccc3333", "caf\udce9.py", "no such file")
    return tree


def test_an_audit_ends_with_a_page_to_act_on(sample_audit):
    user = sample_audit.user
    (file,) = user.workspace.glob("output/*/report.html")
    assert f"Report: {file}" in sample_audit.summary
    page, listed = Page(file.read_text()), user.json("ousast", "findings")
    for finding in listed["findings"]:
        source = (sample_audit.source / finding["file"]).read_text().split("\n")
        assert source[finding["line"] - 1].strip() in page.text
        assert f"findings/{finding['id']}/reproduce.sh SOURCE_DIR" in page.text
    assert listed["rejected"][0]["reason"] in page.text
    assert all(said in page.text for said in ("was interrupted", "executions", "cache_hit", "2 new, 0 known"))
    assert str(user.workspace) not in page.text


def test_sarif_meets_the_rules_of_code_scanning(new_auditor):
    user = new_auditor()
    first, second = user.json("ousast", "findings")["findings"]
    run = sarif_run(user)
    for finding, result in zip((first, second), run["results"], strict=True):
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"]
        assert all(rule[part]["text"] for part in ("shortDescription", "fullDescription", "help"))
        assert (float(rule["properties"]["security-severity"]) >= 7) == (finding["severity"] == "high")
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"].rpartition("/")[2] == finding["file"]
        assert place["region"]["startLine"] == finding["line"]
        assert result["partialFingerprints"] == {"ousastId/v1": finding["id"]}
    user.run("ousast", "dismiss", second["id"], "--why", "Trusted input.")
    assert [result["partialFingerprints"]["ousastId/v1"] for result in sarif_run(user)["results"]] == [first["id"]]


def test_sarif_paths_start_at_the_root_of_the_repository(user, plant):
    repository = user.tree({".git/HEAD": "", "libs/zip/src/a.c": "int a;\n"})
    plant(repository / "libs/zip").crash("aaaa1111", "src/a.c", 1)
    (result,) = sarif_run(user)["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "libs/zip/src/a.c"


@pytest.mark.parametrize(("stop", "level"), [("budget", "warning"), ("error", "error"), (None, "error")])
def test_sarif_is_unsuccessful_only_if_the_run_itself_failed(new_auditor, sample_audit, stop, level):
    user = new_auditor()
    logs = shutil.copytree(sample_audit.user.workspace / "logs", user.workspace / "logs")
    with closing(sqlite3.connect(logs / "runs/runs.sqlite")) as runs, runs:
        runs.execute("UPDATE runs SET stop_reason = ?", [stop])
        runs.execute("UPDATE tasks SET status = 'unfinished'")
    (invocation,) = sarif_run(user)["invocations"]
    assert invocation["executionSuccessful"] == (stop == "budget")
    assert invocation["toolExecutionNotifications"][0]["level"] == level


def test_hostile_text_stays_text_on_the_page(user, hostile):
    html = report(user, "html")
    page = Page(html)
    assert not page.tags & {"script", "img", "link"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert "<script>alert(1)</script>" in page.text
    assert not set(html) & set("\x1b\u202e")
    style = re.search(r"(?s)<style>(.*?)</style>", html)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}'" in html


@pytest.mark.parametrize("only", [(), ("aaaa",)])
def test_hostile_text_stays_text_in_markdown(user, hostile, only):
    text = report(user, "md", *only)
    page = Page(MarkdownIt().render(text))
    assert not page.tags & {"script", "img", "a"}
    assert "<script>alert(1)</script>" in page.text
    assert ("bbbb2222" in text) == (not only)
    assert not set(text) & set("\x1b\u202e")


def test_hostile_text_stays_text_in_sarif(user, hostile):
    results = sarif_run(user)["results"]
    for result in results:
        assert not set(re.sub(r"\\[\\\[\]]|\{\{|\}\}", "", result["message"]["text"])) & set("[]{}\\\x1b\u202e")
    uris = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results]
    assert all(re.fullmatch(r"[\w%./-]+", uri) for uri in uris)
    assert set(map(unquote_to_bytes, uris)) == {FILE.encode(), b"caf\xe9.py"}


def test_hostile_text_stays_text_in_the_terminal_and_the_shell(user, hostile):
    listed, crash, lead = (user.run("ousast", "findings", *id).stdout for id in ((), ["aaaa"], ["bbbb"]))
    assert not re.search("[\x1b\u202e]|\n#", listed + crash + lead)
    script, source = shlex.split(re.search("Reproduce: (.*)", crash)[1])
    assert (script.endswith("/findings/aaaa1111/reproduce.sh"), source) == (True, str(hostile))


def test_secrets_are_never_quoted(user, plant):
    key = f"-----BEGIN PRIVATE KEY-----\n{'hunter2' * 8}\n"
    tree = user.tree({".env": "hunter2\n", "keyed.py": f"'''{key}'''"})
    (tree / "link.c").symlink_to(user.tree({"outside.c": "hunter2\n"}, "elsewhere") / "outside.c")
    planted = plant(tree)
    for number, file in enumerate((".env", "keyed.py", "link.c")):
        planted.crash(f"aaaa{number}", file, 1, log=key)
        planted.lead(f"bbbb{number}", file, "hunter2")
    said = [report(user, format) for format in ("html", "sarif", "md")]
    assert "hunter2" not in "".join([*said, user.run("ousast", "findings", "bbbb1").stdout])


def test_wrong_calls_are_refused(user, hostile):
    assert "--format md" in user.run("ousast", "report", "aaaa", status=2).stderr
    assert "cannot be written" in user.run("ousast", "report", "--output", user.folder, status=2).stderr
    assert "No finding" in user.run("ousast", "findings", "ffff", status=2).stderr
