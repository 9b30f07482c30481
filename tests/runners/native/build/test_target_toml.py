import signal

import pytest

TOOL = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef DEEP
#include <depth.h>
#endif
unsigned ns_get16(const char *);
int room(void);
static int known(void) { return ((char *)malloc(2))[2]; }
static int planted(void) { return ((char *)malloc(room() + ns_get16("\\0")))[DEPTH + MORE]; }
int main(int argc, char **argv) {
    char line[64] = "";
    unsigned hash = 0;
    if (argc != 3 || strcmp(argv[1], "--two words") || !fgets(line, sizeof line, fopen(argv[2], "r")))
        return 0;
    for (char *letter = line; *letter; letter++)
        hash = hash * 2654435761u + *letter;
    for (int turn = 0; turn < 100 && hash == SECRET + 1; turn++)
        usleep(20000);
    return !strcmp(line, "known") ? known() : hash == SECRET ? planted() : 0;
}
"""
PASSWORD = "no fuzzer guesses this"
EVERY_KEY = """\
build = "cp room.txt room.c && cc -c room.c && cc -DSECRET={secret}u -DMORE=0 -DDEPTH=0 -c main.c"
run = "tree '--two words'\N{NO-BREAK SPACE}{{}}"
flags = ["-DDEEP", "-I", "two", "-include", "two/more.h", "-lresolv"]
seeds = ["kept"]
exclude = ["a_*.c"]
suppress = ["known"]
timeout = 0.2
"""
# No branch leads to these bugs, so the fuzzer must hear of them from the sanitizer.
SANITIZED = {
    "undefined": ("signed-integer-overflow", "static int planted(int slot) { return 0x7fffffff + slot; }"),
    "memory": (
        "use-of-uninitialized-value",
        """static int planted(int slot) {
    volatile int slots[2];
    slots[0] = 0;
    return slots[slot] ? puts("set") : 0;
}""",
    ),
    "thread": (
        "data-race",
        """static volatile long slots[2];
static void *planted_too(void *unused) { usleep(getpid() % 2 * 2000); slots[1] = 1; return NULL; }
static int planted(int slot) {
    pthread_t thread;
    pthread_create(&thread, NULL, planted_too, NULL);
    usleep(1000);
    slots[slot] = 2;
    return pthread_join(thread, NULL);
}""",
    ),
}
PROGRAM = """\
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
%s
int main(void) { return planted(getchar() == 'Z') < 0; }
"""


def with_settings(user, files, settings):
    source = user.tree(files)
    user.run("ousast", "findings", "--target", source)
    (user.workspace / "output/tree/target.toml").write_text(settings)
    return source


def fuzz_until_a_finding(user):
    with user.start("audit", "--wall", "60s") as audit:
        user.wait_for(lambda: audit.poll() is not None or any(user.workspace.glob("output/*/findings/*/report.md")))
        audit.send_signal(signal.SIGINT)
        said = audit.communicate(timeout=60)
    findings = user.json("ousast", "findings")["findings"]
    assert len(findings) == 1, said
    return findings[0]


def test_every_key_takes_effect(user):
    secret = 0
    for letter in PASSWORD.encode():
        secret = (secret * 2654435761 + letter) % 2**32
    files = {
        "main.c": TOOL,
        "other.c": "int main(void) { return *(volatile char *)8; }\n",
        "room.txt": "int room(void) { return 4; }\n",
        "a_roomier.c": "int room(void) { return 400; }\nint main(void) { return 0; }\n",
        "two/depth.h": "#undef DEPTH\n#define DEPTH 3\n",
        "two/more.h": "#undef MORE\n#define MORE 1\n",
        "kept/letter": PASSWORD,
    }
    settings = EVERY_KEY.format(secret=secret)
    source = with_settings(user, files, settings)
    verdicts = user.probe("known", "no fuzzer guesses thit", "other")
    assert [(one["verdict"], one["reason"]) for one in verdicts] == [
        ("rejected", "suppressed in target.toml"),
        ("timeout", "hang"),
        ("clean", None),
    ]
    finding = fuzz_until_a_finding(user)
    assert (finding["kind"], finding["function"]) == ("heap-buffer-overflow", "planted")
    assert user.reproduce(finding["bundle"], source).returncode == 1
    with user.settings(settings.replace("tree '", "a_roomier '")):
        assert "programs: main, other." in user.run("probe", user.testcase(""), status=2).stderr


@pytest.mark.parametrize("sanitizer", SANITIZED)
def test_each_sanitizer_finds_its_kind_of_bug_by_fuzzing_and_by_probing(user, sanitizer):
    kind, function = SANITIZED[sanitizer]
    source = with_settings(user, {"tool.c": PROGRAM % function}, f'sanitizers = ["{sanitizer}"]')
    finding = fuzz_until_a_finding(user)
    assert (finding["kind"], finding["function"].removesuffix("_too")) == (kind, "planted")
    crash, clean = user.probe("Z and more", "Y", status=1)
    assert (crash["signature"], crash["repeat"], clean["verdict"]) == (finding["id"], False, "clean")
    reproduced = user.reproduce(finding["bundle"], source)
    assert (reproduced.returncode, "planted" in reproduced.stderr) == (1, True), reproduced.stderr
