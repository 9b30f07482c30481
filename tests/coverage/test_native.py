import json
import os
import re
from types import SimpleNamespace

import pytest

WALL = "6s"
HEADER = "#include <stddef.h>\nint parse(const unsigned char *data, size_t size);\n"
PARSER = """\
#include "parse.h"
#include "table.h"
int parse(const unsigned char *data, size_t size) {
    int sum = 0;

    /* Neither this line nor the blank one counts. */
#ifdef _WIN32
    sum = GetTickCount();
#endif
    for (size_t i = 0; i < size; i++)
        sum += data[i] + FIRST;
    if (size > 1 << 30) {
        sum = 1;
    }
    return sum;
}
int never(int *state) {
    state[0]++;
    return state[1];
}
"""
STEPS = "".join(f"    total += fgetc(input) * {number};\n" for number in range(30))
CONVERTER = f"""\
#include <stdio.h>
int main(int argc, char **argv) {{
    FILE *input = argc > 2 ? fopen(argv[2], "rb") : NULL;
    if (!input) {{ puts("usage: convert MODE FILE"); return 2; }}
    int total = 0;
{STEPS}    return total == 7;
}}
"""
MAKEFILE = """\
convert: convert.c parse.c table.h
\t$(CC) convert.c parse.c -o convert
table.h: maketable.c
\t$(CC) maketable.c -o maketable
\t./maketable > table.h
check: selftest convert
\t./selftest && ./convert a b
"""


def last_line(result):
    return result.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def audited(new_user):
    user = new_user()
    tree = user.tree(
        {
            "Makefile": MAKEFILE,
            "parse.h": HEADER,
            "parse.c": PARSER,
            "convert.c": CONVERTER,
            "maketable.c": '#include <stdio.h>\nint main(void) {\n    return !puts("#define FIRST 1");\n}\n',
            "clock.c": "#include <windows.h>\nint ticks(void) {\n    return GetTickCount();\n}\n",
            "selftest.c": "int main(void) {\n    return 0;\n}\n",
            "tests/check.c": "int main(void) {\n    return 0;\n}\n",
        }
    )
    done = user.run("audit", "--target", tree, "--wall", "10s", "--fail-on", "low", "--json")
    return SimpleNamespace(user=user, result=json.loads(done.stdout), verdict=last_line(done))


def test_lines_are_counted_for_this_platform_and_for_the_product_alone(audited):
    coverage = audited.result["coverage"]
    files = {file.pop("file"): file for file in coverage["files"]}
    assert files.keys() == {"convert.c", "parse.c"}
    counts = {"lines": 13, "lines_reached": 7, "functions": 2, "functions_reached": 1}
    assert files["parse.c"] == {"language": "C/C++", **counts}
    assert (coverage["lines"], coverage["functions"], coverage["functions_reached"]) == (13 + 36, 3, 2)
    assert coverage["never_entered"] == [{"function": "never", "file": "parse.c", "line": 17, "lines": 4}]
    assert coverage["uncounted"] == {
        "tests, examples and tools": ["maketable.c", "selftest.c", "tests/check.c"],
        "code for other platforms or configurations": ["clock.c"],
    }
    assert re.match(r"Passed\..* \d\d% of the product's lines ran: \d+ of 49", audited.verdict)


def test_a_stuck_program_is_explained_first_with_the_setting_that_mends_it(audited):
    first = audited.result["obstacles"][0]
    assert re.fullmatch(
        r'The program convert never gets past `.*return 2; }` at convert.c:4, and prints "usage: .*"\.', first["what"]
    )
    assert 'run = "convert' in first["remedy"]


def test_the_page_has_each_file_and_the_functions_never_entered(audited):
    page = audited.user.run("ousast", "report").stdout
    assert re.search(r'parse\.c</span><meter value="7" max="13">', page)
    assert "<tr><td>never</td><td>parse.c:17</td><td>4</td></tr>" in page


def test_code_that_was_not_built_or_read_is_a_gap_until_it_is_accepted(user):
    broken = "#include <absent/api.h>\nint other(void) {\n    return absent();\n}\n"
    tree = user.tree({"parse.h": HEADER, "parse.c": PARSER, "table.h": "#define FIRST 1\n", "mac.C": broken})
    (tree / "linked.c").symlink_to(user.tree({"linked.c": PARSER}, "elsewhere") / "linked.c")
    audit = ("audit", "--target", tree, "--wall", WALL, "--fail-on", "high")
    failed = user.run(*audit, status=3)
    assert "mac.C did not build: 'absent/api.h' file not found. (3 lines)" in failed.stdout
    assert "linked.c was not read: it is a link that leaves the tree." in failed.stdout
    assert '`exclude = ["mac.C", "linked.c"]`' in last_line(failed)
    with user.settings("min_coverage = 30"):
        assert last_line(user.run(*audit)).endswith("Gaps that `min_coverage` accepts: 2.")


def test_a_file_that_builds_only_without_its_own_flags_is_a_gap(user):
    source = PARSER.replace('#include "table.h"', "#ifdef FULL\n#include <absent.h>\n#endif\n#define FIRST 1")
    tree = user.tree({"parse.h": HEADER, "parse.c": source, "Makefile": "parse.o:\n\t$(CC) -DFULL -c parse.c\n"})
    (gap,) = user.json("audit", "--target", tree, "--wall", WALL, "--fail-on", "low", status=3)["unexamined"]
    assert gap.startswith("parse.c built only with guessed flags")


def test_next_to_nothing_is_no_success_even_without_a_gate(user):
    source = CONVERTER.replace(STEPS, STEPS * 4).replace("return 2;", "_exit(2);")
    tree = user.tree({os.fsdecode(b"caf\xe9/convert.c"): source})
    done = user.run("audit", "--target", tree, "--wall", WALL, status=3)
    assert "Most of the code was not examined." in done.stdout
    assert "convert was not fuzzed: it ends the fuzzer at once" in done.stdout
    assert last_line(done).startswith("Next to nothing was examined: 2% of 126 lines ran. The program convert never")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#include <absent.h>\nint f(void) {\n    return 1;\n}\n", "The build failed: 'absent.h' file not found."),
        ("int f(void) {\n    return 1;\n}\n", "No program, driver or public function could be given input."),
    ],
)
def test_a_tree_with_nothing_to_run_still_gets_its_denominator(user, source, cause):
    done = user.run("audit", "--target", user.tree({"f.c": source}), "--json", status=3)
    coverage = json.loads(done.stdout)["coverage"]
    assert (coverage["lines"], coverage["lines_reached"]) == (3, 0)
    assert last_line(done).startswith(f"Nothing was examined. {cause}")
