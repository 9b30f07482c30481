"""A program's own signal handlers hide no fault, and each limit is called by its name."""

import pytest

# The first byte chooses how the handler is installed, and the second what then goes wrong.
GUARDED = """
#define _XOPEN_SOURCE 600
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, 1); }
static void poke(long far) { ((char *)malloc(1))[far] = 1; }
static int divide(int by) { return 100 / by; }
static void breed(void) {
    size_t size = 100 << 20;
    memset(malloc(size), 1, size);
    for (int born = 0; born < 140 && fork(); born++) usleep(5000);
    pause();
}
int main(void) {
    int way = getchar(), fault = getchar(), numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    for (int at = 0; at < 4; at++) {
        if (way == 's') signal(numbers[at], recover);
        if (way == 'a') sigaction(numbers[at], &(struct sigaction){.sa_handler = recover}, NULL);
        if (way == 'o') sigset(numbers[at], recover);
    }
    if (sigsetjmp(recovery, 1)) return 0;
    if (fault == 'w' && way != '-') poke(1L << 44);
    if (fault == 'd') return divide(fault - 'd');
    if (fault == 'a') abort();
    if (way == '-' && fault == 'p') breed();
    return 0;
}
"""
RECOVERING_LIBRARY = {
    "cell.h": "int cell_parse(const char *data, int size);",
    "cell.c": """
        #include <setjmp.h>
        #include <signal.h>
        static sigjmp_buf recovery;
        static void recover(int number) { siglongjmp(recovery, 1); }
        int cell_parse(const char *data, int size) {
            signal(SIGSEGV, recover);
            if (sigsetjmp(recovery, 1) || size < 1 || data[0] != 'c') return -1;
            return *(volatile char *)(0x555500000000L + size);
        }
    """,
}


@pytest.fixture(scope="module")
def guarded(new_user):
    user = new_user()
    user.run("ousast", "findings", "--target", user.tree({"guarded.c": GUARDED}))
    return user


def test_a_handler_hides_no_fault_however_it_was_installed(guarded):
    verdicts = guarded.probe("sw", "aw", "ow", "sd", "aa", "s.", status=1)
    assert [(one["kind"], one["function"]) for one in verdicts] == [
        *[("SEGV", "poke")] * 3,
        ("FPE", "divide"),
        ("ABRT", "main"),
        (None, None),
    ]


def test_a_handler_hides_no_fault_from_the_bundle(guarded):
    (verdict,) = guarded.probe("sw", options=["--confirm"], status=1)
    result = guarded.reproduce(verdict["bundle"], guarded.folder / "tree")
    assert (result.returncode, "SEGV" in result.stderr) == (1, True)


def test_a_handler_hides_no_fault_from_the_fuzzer(user):
    with user.start("audit", "--target", user.tree(RECOVERING_LIBRARY)):
        user.wait_for(lambda: any(user.workspace.glob("output/*/findings/*/report.md")))
        user.wait_for(lambda: user.json("ousast", "findings")["findings"])
    (finding,) = user.json("ousast", "findings")["findings"]
    assert (finding["kind"], finding["function"], finding["found_by"]) == ("SEGV", "cell_parse", "fuzzer")


def test_forks_that_share_their_memory_pass_the_limit_on_processes(guarded):
    with guarded.settings("timeout = 60"):
        (verdict,) = guarded.probe("-p")
        (entry,) = (one for one in guarded.json("ousast", "findings")["rejected"] if one["kind"] == "process-limit")
    assert (verdict["reason"], entry["denial_of_service"]) == ("too many processes", True)
