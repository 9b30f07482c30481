/* The first word of stdin names the way in which this program goes wrong. */
#include <assert.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char input[4096];
static volatile int one = 1;

static int is(const char *mode) { return strncmp(input, mode, strlen(mode)) == 0; }

static void store(int index) {
    char *table = malloc(8);
    table[index] = 1;
    free(table);
}

static void left_caller(void) { store(8); }

static void right_caller(void) { store(9); }

static void two_bugs(int first) {
    char *table = malloc(8);
    if (first)
        table[8] = 1;
    else
        table[9] = 2;
    free(table);
}

static void copy(char *to, const char *from, size_t size) { memcpy(to, from, size); }

static void copy_name(void) { copy(malloc(4), input, 20); }

static void copy_title(void) { copy(malloc(6), input, 30); }

static int load(uintptr_t address) { return *(volatile int *)address; }

static int use_after_free(void) {
    char *gone = malloc(8);
    free(gone);
    return gone[0];
}

static int descend(int depth) { return one ? descend(depth + 1) + 1 : 0; }

static void assertion_alone(void) { assert(!one); }

static void assertion_before_a_bug(int index) {
    char *table = malloc(8);
    assert(index < 8);
    table[index] = 1;
}

static void exhaust(void) { memset(malloc((size_t)one << 40), 0, 1); }

static void spin(void) {
    if (fork() == 0)
        setsid();
    while (one) {}
}

/* Only the runs that confirm a crash start afresh, so this one never shows again. */
static void flaky(void) {
    char *table = malloc(8);
    if (!getenv("OUSAST_AFRESH"))
        table[8] = 1;
}

static void flood(void) {
    static char block[1 << 20];
    memset(block, 'x', sizeof block);
    for (int megabyte = 0; megabyte < 200; megabyte++)
        fwrite(block, 1, sizeof block, megabyte % 2 ? stdout : stderr);
    ((char *)malloc(8))[8] = 1;
}

static void pretend(void) {
    const char *report = "==1==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000018\n"
                         "WRITE of size 1 at 0x602000000018 thread T0\n"
                         "    #0 0x401000 in pretend modes.c:1:1\n"
                         "SUMMARY: AddressSanitizer: heap-buffer-overflow modes.c:1:1 in pretend\n";
    fputs(report, stdout);
    fputs(report, stderr);
    exit(1);
}

static void needle(void) {
    char *table = malloc(8);
    table[8] = 1;
}

static void inner_room(void) { puts("inside"); }

static void outer_room(void) {
    if (is("room key"))
        inner_room();
}

int main(void) {
    fread(input, 1, sizeof input - 1, stdin);
    if (is("left")) left_caller();
    if (is("right")) right_caller();
    if (is("first")) two_bugs(1);
    if (is("second")) two_bugs(0);
    if (is("name")) copy_name();
    if (is("title")) copy_title();
    if (is("load")) load(strtoull(input + 4, NULL, 16));
    if (is("freed")) use_after_free();
    if (is("recurse")) descend(0);
    if (is("assert")) assertion_alone();
    if (is("hidden")) assertion_before_a_bug(8);
    if (is("exhaust")) exhaust();
    if (is("spin")) spin();
    if (is("flaky")) flaky();
    if (is("flood")) flood();
    if (is("pretend")) pretend();
    if (is("killed")) raise(SIGKILL);
    if (is("room")) outer_room();
    if (strstr(input, "NEEDLE")) needle();
    return 0;
}
