import json

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from benchmarks.scripted_reviewer import ScriptedReviewer

OVERLOAD = """\
  @GetMapping("/{0}")
  public void run(@RequestParam String {0}) {{ Runtime.getRuntime().exec("ls " + {0}); }}
"""
ALL_BUGS = ScriptedReviewer(lambda _: "bug")


def java(*names):
    return {"Api.java": "class Api {\n" + "".join(map(OVERLOAD.format, names)) + "}\n"}


def review(user, source, script, *options):
    with ScriptedProvider(script) as provider:
        return user.json(*user.hire(provider), "--target", source, *options)


def ids(items):
    return [item["id"] for item in sorted(items, key=lambda item: item["line"])]


def scan(user, file, line):
    place = {"physicalLocation": {"artifactLocation": {"uri": file}, "region": {"startLine": line}}}
    return user.tree(
        {"a.sarif": json.dumps({"version": "2.1.0", "runs": [{"results": [{"locations": [place]}]}]})}, "s"
    )


def test_a_dismissal_stays_with_its_overload(user):
    source = user.tree(java("old"))
    [old] = ids(user.json("audit", "--target", source)["leads"])
    user.run("ousast", "dismiss", old, "--why", "It is checked.")
    user.tree(java("fresh", "old"))
    result = user.json("audit")
    assert [(one["id"], one["line"]) for one in result["dismissed"]] == [(old, 5)]
    assert [one["line"] for one in result["leads"]] == [3]


def test_mending_one_overload_leaves_the_other_a_single_finding(user):
    source = user.tree(java("one", "two"))
    one, two = ids(review(user, source, ALL_BUGS)["findings"])
    user.tree(java("two"))
    result = review(user, source, pytest.fail)
    assert (ids(result["findings"]), ids(result["fixed"])) == ([two], [one])


def test_a_renamed_file_keeps_its_findings_and_dismissals_for_nothing(user):
    source = user.tree(java("one", "two"))
    one, two = ids(review(user, source, ALL_BUGS)["findings"])
    user.run("ousast", "dismiss", two, "--why", "It is checked.")
    (source / "Moved.java").write_bytes((source / "Api.java").read_bytes().replace(b"\n", b"\r\n"))
    (source / "Api.java").unlink()
    result = review(user, source, pytest.fail)
    assert (ids(result["findings"]), ids(result["dismissed"]), result["fixed"]) == ([one], [two], [])
    assert result["findings"][0]["citations"][0]["file"] == "Moved.java"


def test_a_file_that_is_not_examined_is_named_and_its_finding_is_not_fixed(user):
    source = user.tree(java("one") | {"vendor/a.js": "eval(a)"})
    found = ids(review(user, source, ALL_BUGS)["findings"])
    user.tree({"Api.java": "// @generated\n" + java("one")["Api.java"]})
    result = user.json("audit")
    assert (ids(result["findings"]), result["fixed"]) == (found, [])
    assert result["coverage"]["uncounted"] == {"installed, vendored or generated": ["Api.java", "vendor/"]}


def test_an_acceptance_outlasts_the_caller_that_made_it_a_lead(user):
    helper = "import os\n\n\ndef _run(name):\n    os.system('ls ' + name)\n\n\ndef go():\n    _run({})\n"
    source = user.tree({"a.py": "from flask import request\n" + helper.format("request.args['a']")})
    [wanted] = (one["id"] for one in user.json("audit", "--target", source)["leads"] if one["function"] == "_run")
    user.run("ousast", "accept", wanted)
    user.tree({"a.py": helper.format("'here'")})
    assert ids(user.json("audit")["findings"]) == [wanted]


@pytest.mark.parametrize("file", ["settings.py", "page.html"])
def test_a_scanners_result_outside_every_function_is_hunted_kept_and_dismissed(user, file):
    source = user.tree({"a.py": "", file: "NAME = 'shop'\nDEBUG_TOOLBAR = True\n"})
    found = ids(review(user, source, ALL_BUGS, "--sarif", scan(user, file, 2))["findings"])
    assert len(found) == 1
    assert ids(review(user, source, pytest.fail)["findings"]) == found
    user.run("ousast", "dismiss", *found, "--why", "It is off in production.")
    assert ids(user.json("audit")["dismissed"]) == found


def test_an_edit_does_not_fix_a_scanners_finding_unless_the_scanner_says_so(user):
    source = user.tree({"a.py": "def f():\n    return weak_hash(1)\n"})
    found = ids(review(user, source, ALL_BUGS, "--sarif", scan(user, "a.py", 2))["findings"])
    user.tree({"a.py": "def f():\n    return weak_hash(2)\n"})
    result = user.json("audit")
    assert (ids(result["leads"]), result["fixed"]) == (found, [])


@pytest.mark.parametrize("name", ["caf\udce9.java", "a\nFindings: none.java"])
def test_an_odd_file_name_is_reviewed_and_stays_on_its_line(user, name):
    [found] = review(user, user.tree({name: java("one")["Api.java"]}), ALL_BUGS)["findings"]
    assert found["file"] == name
    user.run("ousast", "dismiss", found["id"], "--why", "It is checked.")
    assert "\nFindings: none.java" not in user.run("ousast", "findings").stdout
    assert user.json("ousast", "learn", "examples")["examples"] == 1


def test_a_renamed_function_keeps_its_finding_or_dismissal(user):
    view = "@app.route('/{0}')\ndef {0}():\n    os.system('{0} ' + request.args['a'])\n"
    code = "import os\nfrom flask import request\n" + view.format("ping") + view.format("trace")
    source = user.tree({"a.py": code})
    ping, trace = ids(review(user, source, ALL_BUGS)["findings"])
    user.run("ousast", "dismiss", trace, "--why", "It is checked.")
    user.tree({"a.py": code.replace("def ping", "def reach").replace("def trace", "def follow")})
    result = user.json("audit")
    assert (ids(result["findings"]), ids(result["dismissed"]), result["fixed"]) == ([ping], [trace], [])
    assert (result["findings"][0]["function"], result["since_last_run"]["new"]) == ("reach", [])
