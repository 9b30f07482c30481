"""One failure must not hide another."""

import os

ZEROED_NEIGHBOUR = """
#include <stdio.h>
static struct { long counts[2]; const char *name; } tally = {{0}, "x"};
int main(void) {
    tally.counts[getchar() - '0'] = 0;
    return *tally.name;
}
"""
TWO_ENTRY_POINTS = {
    "two.h": "int parse_slowly(const char *data, int size);\nint render(const char *text);",
    "two.c": """
        int parse_slowly(const char *data, int size) { while (size && *(volatile char *)data == '!') {} return 0; }
        int render(const char *text) { return *text == '!' && text[2]; }
    """,
}
CAUTIOUS_WRITER = """
#include <fcntl.h>
#include <stdlib.h>
int main(void) {
    if (open("result", O_CREAT | O_EXCL, 0600) >= 0)
        ((char *)malloc(1))[1] = 0;
}
"""
GENERATED_PARSER = """
#include <stdio.h>
#include <stdlib.h>
static void reduce(int rule, char *stack) {
#line 3 "grammar.y"
    if (rule == '1') stack[1] = 0;
    if (rule == '2') stack[2] = 0;
#line 9 "parser.c"
}
int main(void) { reduce(getchar(), malloc(1)); }
"""
UNCONFIGURED_DRIVER = """
#include <stdlib.h>
int LLVMFuzzerInitialize(int *argc, char ***argv) { exit(1); }
int LLVMFuzzerTestOneInput(const char *data, size_t size) { return 0; }
"""


def test_a_bad_index_is_not_taken_for_the_null_dereference_that_it_causes(user):
    (verdict,) = user.probe("2", options=["--target", user.tree({"tally.c": ZEROED_NEIGHBOUR})], status=1)
    assert (verdict["kind"], verdict["line"]) == ("out-of-bounds-index", 5)


def test_a_hang_in_one_harness_does_not_hide_a_crash_in_another(user):
    user.probe("plain", options=["--target", user.tree(TWO_ENTRY_POINTS)])
    with user.settings("timeout = 0.2"):
        assert user.probe("!", options=["--harness", "parse_slowly"])[0]["verdict"] == "timeout"
        (verdict,) = user.probe("!", status=1)
    assert (verdict["function"], verdict["repeat"]) == ("render", False)


def test_each_run_of_a_program_starts_in_an_empty_folder(user):
    options = ["--target", user.tree({"writer.c": CAUTIOUS_WRITER}), "--confirm"]
    (verdict,) = user.probe("", options=options, status=1)
    assert os.path.basename(os.path.dirname(verdict["bundle"])) == "findings"


def test_bugs_in_a_generated_parser_are_placed_in_its_grammar(user):
    tree = user.tree({"parser.c": GENERATED_PARSER, "src/grammar.y": "%%\n"})
    first, second = user.probe("1", "2", options=["--target", tree], status=1)
    assert [(one["file"], one["line"]) for one in (first, second)] == [("src/grammar.y", 3), ("src/grammar.y", 4)]
    assert first["signature"] != second["signature"]


def test_a_driver_that_cannot_start_does_not_stop_the_others(user):
    tree = user.tree(TWO_ENTRY_POINTS | {"fuzz/needs_data.c": UNCONFIGURED_DRIVER})
    assert user.probe("plain", options=["--target", tree])[0]["verdict"] == "clean"


def test_a_call_through_a_wild_pointer_is_the_targets_fault(user):
    source = """
        #include <stdio.h>
        static void dispatch(long address) { ((void (*)(void))address)(); }
        int main(void) { dispatch(getchar() == '!' ? 0x4141410000 : 0); }
    """
    wild, null = user.probe("!", "0", options=["--target", user.tree({"jump.c": source})], status=1)
    assert (wild["verdict"], wild["file"]) == ("crash", "jump.c")
    assert null["reason"] == "null dereference"
