from pathlib import Path

import pytest

HEADER = "#include <stddef.h>\nint check(const unsigned char *data, size_t size);\n"
LIBRARY = """\
#include "check.h"
int check(const unsigned char *data, size_t size) {
    if (size > 0 && data[0] == '!')
        return data[size];
    return 0;
}
"""
FILE_READER = """\
#include "check.h"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    unsigned char *data = malloc(1);
    return check(data, fread(data, 1, 1, fopen(argv[argc - 1], "rb")));
}
"""
DRIVER = """\
#include "check.h"
int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) { check(data, size); return 0; }
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.10)
project(tool C)
configure_file(limit.h.in limit.h)
add_executable(tool tool.c)
target_include_directories(tool PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(tool PRIVATE TRIGGER=33)
"""
CONFIGURED_TOOL = """\
#include "limit.h"
#include <stdio.h>
#include <stdlib.h>
int main(void) { return getchar() == TRIGGER ? ((char *)malloc(LIMIT))[LIMIT] : 0; }
"""
ARITHMETIC = """\
#include <limits.h>
#include <stdio.h>
#include <string.h>
static int add(int digit) { return INT_MAX - '5' + digit; }
int main(int argc, char **argv) {
    return argc == 3 && !strcmp(argv[1], "--add") && add(fgetc(fopen(argv[2], "rb")));
}
"""


def test_a_file_reader_an_own_driver_and_a_generated_one_agree_on_the_bug(user):
    files = {"check.h": HEADER, "check.c": LIBRARY, "reader.c": FILE_READER, "fuzz/own.c": DRIVER}
    source = user.tree(files)
    crashes = [
        user.probe("!", options=["--target", source, "--harness", harness], status=1)[0]
        for harness in ("reader", "own", "check")
    ]
    assert [crash["harness"] for crash in crashes] == ["reader", "own", "check"]
    assert {(crash["function"], crash["signature"]) for crash in crashes} == {("check", crashes[0]["signature"])}
    for harness in ("own", "check"):
        (user.workspace / "output/tree/board.db").unlink()
        (crash,) = user.probe("!", options=["--harness", harness, "--confirm"], status=1)
        assert user.reproduce(crash["bundle"], source).returncode == 1
    assert {str(path.relative_to(source)) for path in source.rglob("*.*")} == files.keys()


def test_a_cmake_tree_is_built_with_its_definitions_and_generated_headers(user):
    source = user.tree({"CMakeLists.txt": CMAKE, "limit.h.in": "#define LIMIT 4\n", "tool.c": CONFIGURED_TOOL})
    crash, clean = user.probe("!", "?", options=["--target", source, "--confirm"], status=1)
    assert (crash["kind"], crash["file"], clean["verdict"]) == ("heap-buffer-overflow", "tool.c", "clean")
    assert user.reproduce(crash["bundle"], source).returncode == 1
    assert len(list(source.iterdir())) == 3


def test_undefined_behaviour_is_reported_through_a_chosen_command_line(user):
    user.run("ousast", "findings", "--target", user.tree({"sum.c": ARITHMETIC}))
    with user.settings('sanitizers = ["address", "undefined"]\nrun = "sum --add {}"'):
        crash, clean = user.probe("9", "1", status=1)
    assert (crash["kind"], crash["frames"]) == ("signed-integer-overflow", ["add", "main"])
    assert clean["verdict"] == "clean"


def test_an_edit_rebuilds_and_a_finding_follows_its_statement_until_it_is_fixed(user):
    program = CONFIGURED_TOOL.replace('#include "limit.h"', "enum { TRIGGER = '!', LIMIT = 4 };")
    source = user.tree({"tool.c": program})
    (before,) = user.probe("!", options=["--target", source, "--confirm"], status=1)

    (source / "tool.c").touch()
    assert user.run("probe", user.testcase("!"), status=1).stderr == ""

    user.tree({"tool.c": f"\n\n{program}"})
    (moved,) = user.probe("!", status=1)
    assert (moved["signature"], moved["line"], moved["repeat"]) == (
        before["signature"],
        before["line"] + 2,
        False,
    )
    assert [one["line"] for one in user.json("ousast", "findings")["findings"]] == [moved["line"]]

    user.tree({"tool.c": program.replace("[LIMIT]", "[0]")})
    assert user.probe("!")[0]["verdict"] == "clean"
    listing = user.json("ousast", "findings")
    assert (listing["findings"], [one["id"] for one in listing["fixed"]]) == ([], [before["signature"]])


def test_without_a_working_sandbox_nothing_runs_unless_the_user_says_so(user):
    tools = user.tree({"bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n"}, "tools")
    (tools / "bwrap").chmod(0o755)
    user.env["PATH"] = f"{tools}:{user.env['PATH']}"
    source = user.tree({"check.h": HEADER, "check.c": LIBRARY})
    for call in (["probe", user.testcase("!")], ["audit", "--wall", "5s"]):
        refusal = user.run(*call, "--target", source, status=3).stderr
        assert "No permissions" in refusal
        assert "--sandbox none" in refusal
    assert not list(user.workspace.rglob("*.o"))

    (crash,) = user.probe("!", options=["--sandbox", "none", "--confirm"], status=1)
    assert (crash["function"], crash["file"]) == ("check", "check.c")
    refused = user.reproduce(crash["bundle"], source)
    assert (refused.returncode, "--no-sandbox" in refused.stderr) == (3, True)
    assert user.reproduce(crash["bundle"], source, "--no-sandbox").returncode == 1


def test_a_build_sees_no_secret_file_no_home_and_no_environment(user):
    home = user.tree({"canary": "yellow"}, "home")
    source = user.tree({"tool.c": "not C", ".env": "TOKEN=yellow", "plain.txt": "served\n"})
    user.run("ousast", "findings", "--target", source)
    with user.settings(f'build = "cat plain.txt .env {home}/canary; echo $CANARY; touch {source}/new; false"'):
        said = user.run("probe", user.testcase("!"), env={"CANARY": "yellow"}, status=3).stderr
    assert "served" in said
    assert "yellow" not in said
    assert not Path(source, "new").exists()


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"tool.c": "int main(void) { return undeclared; }"}, "undeclared"),
        ({"README": "Nothing to build."}, "no C or C++ source"),
    ],
)
def test_a_tree_that_cannot_be_built_gets_one_clear_message(user, files, named):
    failure = user.run("probe", user.testcase("!"), "--target", user.tree(files), "--json", status=3)
    assert (failure.stdout, failure.stderr.count("ousast: ")) == ("", 1)
    assert named in failure.stderr
    assert named in user.run("audit", "--wall", "60s", status=3).stderr.splitlines()[-1]
