import json

import pytest

from ousast.errors import UsageError
from ousast.source.index import Index
from ousast.source.leads.sarif import read_sarif

FILES = {"src/my app.py": "import os\ndef f(a):\n    os.system(a)\n", "a.c": "int g() {\n}\n", ".env": "A=1\n"}


def place(uri, line=3, **artifact):
    return {"physicalLocation": {"artifactLocation": {"uri": uri, **artifact}, "region": {"startLine": line}}}


def semgrep(*results):
    rule = {"id": "a.b.shell", "properties": {"tags": ["CWE-78: Improper Neutralization", "security"]}}
    results = [{"ruleId": "a.b.shell", "message": {"text": "Bad."}} | result for result in results]
    return {"tool": {"driver": {"name": "Semgrep OSS", "rules": [rule]}}, "results": results}


@pytest.fixture
def read(target_of, tmp_path):
    target = target_of(FILES)
    index = Index(target)
    index.refresh()

    def run(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps({"version": "2.1.0", "runs": [content]})
        (tmp_path / "in.sarif").write_text(text, encoding)
        return read_sarif(tmp_path / "in.sarif", target, index)

    return run


@pytest.mark.parametrize(
    "uri",
    ["src/my app.py", "./src/my%20app.py", "file:///ci/job/src/my%20app.py", "C:\\job\\src\\my app.py"],
)
def test_a_path_is_found_however_it_is_spelled(read, uri):
    [found], notes = read(semgrep({"locations": [place(uri, uriBaseId="%SRCROOT%")]}), "utf-8-sig")
    assert (found.function, found.line, found.kind, found.origin, notes) == (
        "f",
        3,
        "command-injection",
        "sarif:semgrep",
        [],
    )


@pytest.mark.parametrize("line", ["3", 3.0])
def test_a_line_is_read_however_it_is_spelled(read, line):
    [found], _ = read(semgrep({"locations": [place("src/my app.py", line)]}))
    assert found.line == 3


def test_codeql_keeps_its_rules_in_extensions(read):
    rules = [{"id": "other"}, {"id": "py/sql", "properties": {"tags": ["external/cwe/cwe-089"]}}]
    flow = {"threadFlows": [{"locations": [{"location": place("in.py", 7)}, {"location": place("b.py")}]}]}
    results = [
        {
            "rule": {"index": 1, "toolComponent": {"index": 0}},
            "message": {"text": "From [a user](1).\n\x1b[2J"},
            "locations": [place("my%20app.py", uriBaseId="SRC")],
            "codeFlows": [flow],
        },
        {"ruleIndex": 0, "locations": [place("a.c", 1)]},
    ]
    tool = {"driver": {"name": "CodeQL", "rules": [{"id": "cpp/overflow"}]}, "extensions": [{"rules": rules}]}
    found, _ = read({"tool": tool, "results": results, "originalUriBaseIds": {"SRC": {"uri": "file:///ci/src/"}}})
    assert [(one.function, one.kind, one.evidence) for one in found] == [
        ("f", "sql-injection", "py/sql, from in.py:7 in 2 steps: From a user. \\x1b[2J"),
        ("g", "other-weakness", "cpp/overflow"),
    ]


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ({"locations": [place("../a.c")]}, "is outside the target"),
        ({"locations": [place("gone%00.py")]}, "is not in the target"),
        ({"locations": [place("/gone\0\ud800.py")]}, "is not in the target"),
        ({"locations": [place(".env", 1)]}, "may hold secrets"),
        ({"locations": [place("a.c", 9)]}, "has no such line"),
        ({"locations": [place("a.c", 1)], "suppressions": [{"kind": "inSource"}]}, "suppressed"),
        ({"locations": 7}, "no file and line"),
    ],
)
def test_what_is_left_out_gets_a_note(read, result, why):
    found, [note] = read(semgrep(result))
    assert not found
    assert why in note


@pytest.mark.parametrize("run", [{"results": None}, semgrep() | {"invocations": [{"executionSuccessful": False}]}])
def test_a_scan_that_failed_does_not_pass_for_a_clean_one(read, run):
    assert read(semgrep()) == ([], [])
    assert read(run) == ([], ["in.sarif: the scanner did not finish its run, so results may be missing."])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not JSON"), ("[]", "not SARIF"), ('{"runs": [], "version": "1.0.0"}', "1.0.0")],
)
def test_a_bad_file_is_named_with_the_cause(read, text, cause):
    with pytest.raises(UsageError, match=rf"in\.sarif .*{cause}"):
        read(text)
