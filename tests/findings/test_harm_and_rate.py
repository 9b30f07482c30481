"""A finding shows the worst that its statement does, and how often it does so."""

import difflib
from pathlib import Path

import pytest

COPIES = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static void take_field(size_t have, size_t wanted) {
    char *from = calloc(have, 1), *to = malloc(ROOM);
    memcpy(to, from, wanted);
}
static void take_label(size_t wanted) {
    char *from = calloc(4, 1), *to = malloc(4);
    memcpy(to, from, wanted);
}
int main(void) {
    int kind = 0, have = 0, wanted = 0;
    scanf("%d %d %d", &kind, &have, &wanted);
    if (kind == 1) take_field(have, wanted);
    if (kind == 2) take_label(wanted);
}
"""
READ, WRITE = "1 2 3", "1 90 80"
# The seed is drawn before main, so the forks of one process would all agree.
SEEDED = {
    "slots.h": "int slots_parse(const unsigned char *data, int size);",
    "slots.c": """
        #include <stdlib.h>
        #include <sys/random.h>
        static unsigned seed;
        __attribute__((constructor)) static void draw(void) { getrandom(&seed, sizeof seed, 0); }
        int slots_parse(const unsigned char *data, int size) {
            if (size < 1 || data[0] != 's') return 0;
            volatile char *slots = calloc(SLOTS, 1);
            slots[(seed + size) % 4] = 1;
            free((void *)slots);
            return 1;
        }
    """,
}


def copies(room):
    return {"copies.c": f"#define ROOM {room}{COPIES}"}


def seeded(slots):
    return SEEDED | {"slots.c": f"#define SLOTS {slots}{SEEDED['slots.c']}"}


def graded(user):
    return [(one["id"], one["access"], one["severity"]) for one in user.json("ousast", "findings")["findings"]]


@pytest.mark.parametrize("inputs", [(READ, WRITE), (WRITE, READ)])
def test_a_write_outranks_a_read_in_either_order_and_on_a_new_build(user, inputs):
    first, _ = user.probe(*inputs, options=["--target", user.tree(copies(16)), "--confirm"], status=1)
    assert graded(user) == [(first["signature"], "WRITE", "high")]
    user.tree(copies(15))
    user.probe(READ, options=["--confirm"], status=1)
    assert graded(user) == [(first["signature"], "WRITE", "high")]


def test_mending_the_write_alone_leaves_the_read(user):
    first, _ = user.probe(READ, WRITE, options=["--target", user.tree(copies(16)), "--confirm"], status=1)
    user.tree(copies(4096))
    user.probe("0")
    assert graded(user) == [(first["signature"], "READ", "medium")]


def test_a_copy_that_overruns_both_of_its_buffers_is_a_write(user):
    both, read = user.probe("2 0 9", READ, options=["--target", user.tree(copies(16))], status=1)
    assert (both["access"], both["function"], read["access"]) == ("WRITE", "take_label", "READ")


def test_a_fault_of_only_some_runs_is_a_finding_until_it_is_mended(user):
    source = user.tree(seeded(3))
    with user.start("audit", "--target", source):
        user.wait_for(lambda: any(user.workspace.glob("output/*/findings/*/report.md")))
        user.wait_for(lambda: user.json("ousast", "findings")["findings"])
    user.tree({"README": "A new build of the same code."})
    user.probe("")
    (finding,) = user.json("ousast", "findings")["findings"]
    assert (finding["status"], finding["unreached"]) == ("confirmed", False)
    assert 0 < finding["rate"] < 0.6
    assert finding["rate"] == pytest.approx(finding["crashed_runs"] / finding["runs"], abs=0.001)
    bundle = Path(finding["bundle"])
    assert f"{finding['crashed_runs']} of {finding['runs']} runs" in (bundle / "report.md").read_text()
    assert finding["caveat"] in user.run("ousast", "findings").stdout
    assert user.reproduce(bundle, source).returncode == 1
    assert user.json("probe", finding["input"], status=1)["signature"] == finding["id"]

    user.tree(seeded(4))
    user.probe("")
    assert [one["id"] for one in user.json("ousast", "findings")["fixed"]] == [finding["id"]]


def test_a_fault_of_only_some_runs_is_not_blamed_on_a_patch_for_another_bug(user):
    copy = "    volatile char room[4]; if (size > 4 && data[0] == 'c') room[size - 1] = 1;\n"
    start = "int slots_parse(const unsigned char *data, int size) {\n"
    files = seeded(7)
    files["slots.c"] = files["slots.c"].replace("% 4", "% 8").replace(start, start + copy)
    files["slots.c"] = files["slots.c"].replace("return 1;", "return (seed + size) % 8 ? 1 : -1;")
    source = user.tree(files)
    (found,) = user.probe("cabcd", options=["--target", source, "--confirm"], status=1)
    (corpus := next(user.workspace.glob("output/*/")) / "corpus/shared").mkdir(parents=True, exist_ok=True)
    for size in range(1, 30):
        (corpus / str(size)).write_text("s" * size)
    old = (source / "slots.c").read_text()
    new = old.replace("room[size - 1]", "room[3]")
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/slots.c", "b/slots.c")
    said = user.run("ousast", "fix", found["signature"], "--check", user.testcase("".join(lines))).stdout
    assert "passed   behaviour" in said
