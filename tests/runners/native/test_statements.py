"""Which statement a crash is laid to."""

import pytest

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char text[64];
static void with_terminator(size_t size) {
    char *name = malloc(8);
    memcpy(name, text, size);
    name[size] = '\0';
}
static void measuring(char *to, const char *from) { size_t size = strlen(from) + 1; memcpy(to, from, size); }
static void looping(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    while (size--) *out++ = *in++;
}
static void checking(char *to, size_t room, const char *from, size_t size) {
    if (size > room + 1) return;
    memcpy(to, from, size);
}
static unsigned load(const unsigned char *at) { return at[0] << 8 | at[1]; }
int main(void) {
    memset(text, 'x', 20);
    switch (getchar()) {
    case 'a': with_terminator(8); break;
    case 'A': with_terminator(9); break;
    case 'b': measuring(malloc(8), text); break;
    case 'B': measuring(malloc(9), text); break;
    case 'c': looping(malloc(8), text, 9); break;
    case 'C': looping(malloc(9), text, 10); break;
    case 'd': checking(malloc(8), 8, text, 9); break;
    case 'D': checking(malloc(9), 9, text, 10); break;
    case 'e': return load(malloc(1));
    case 'E': return load(calloc(1, 1));
    }
}
"""


@pytest.fixture(scope="module")
def runner(new_user):
    user = new_user()
    user.probe("", options=["--target", user.tree({"copies.c": PROGRAM})])
    return user


@pytest.mark.parametrize(
    ("letter", "function", "bugs"),
    [("a", "with_terminator", 1), ("b", "main", 2), ("c", "main", 2), ("d", "checking", 1), ("e", "main", 2)],
)
def test_a_helper_that_only_obeys_is_not_at_fault(runner, letter, function, bugs):
    verdicts = runner.probe(letter, letter.upper(), status=1)
    assert {verdict["function"] for verdict in verdicts} == {function}
    assert len({verdict["signature"] for verdict in verdicts}) == bugs
