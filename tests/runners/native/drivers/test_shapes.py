"""Each shape of API hides one bug, which shows only if its generated driver keeps the contract and goes all the way."""

import pytest

HEADER = r"""
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define API __attribute__((visibility("default")))
#define SHAPE_FLAG_DEEP 0x10
#define SHAPE_FLAG_TRUSTED 0x20
typedef unsigned char shape_byte;
typedef unsigned shape_size;

API int parse_buffer(const shape_byte *data, shape_size size);
int parse_range(const char *begin, const char *end);
int parse_cursor(const uint8_t **cursor, size_t *length);
int parse_string(const char *text, int *error, char **message);
int parse_stream(FILE *in);
int load_file(const char *path);
int decode_into(const char *src, char *dst, int srcSize, int dstCapacity);
int parse_flags(const char *text, size_t length, unsigned flags);
enum dialect { DIALECT_PLAIN, DIALECT_FANCY, DIALECT_COUNT };
int parse_dialect(const char *text, enum dialect dialect);
int scan_words(const char *text, size_t length, void (*on_word)(const char *word, size_t n, void *), void *user);
typedef int (*read_function)(void *user, uint8_t *buffer, int size);
int parse_source(read_function read, void *user);

typedef struct pusher pusher;
pusher *pusher_new(void);
int pusher_feed(pusher *self, const void *data, size_t size);
int pusher_finish(pusher *self);
void pusher_free(pusher *self);

typedef void NOTE;
int note_parse(const char *text, size_t length, NOTE **note);
void note_print(const NOTE *note, FILE *out);
void note_destroy(NOTE *note);

struct style { void (*bold)(void *); void (*italic)(void *); void (*code)(void *); };
struct theme { int depth; };
void fancy_style(struct style *style, struct theme *theme);
void parse_styled(const char *text, const struct style *style, void *opaque);

/* Unsafe: use it only on trusted input. */
int decode_quickly(const uint8_t *data, size_t size);

/* Never reads past the end, even with malicious input. */
int decode_safely(const uint8_t *data, size_t size);

/* `out` must have room for a megabyte. */
void expand(const uint8_t *data, size_t size, char *out);
"""
SOURCE = r"""
#include "shapes.h"
#include "shapes_internal.h"
#include <stdlib.h>
#include <string.h>

#define IS(data, size, word) ((size) >= sizeof word - 1 && memcmp(data, word, sizeof word - 1) == 0)
#define OVERFLOW ((volatile char *)malloc(1))[1] = 0

int parse_buffer(const shape_byte *data, shape_size size) { return IS(data, size, "buffer") && data[size]; }
int parse_range(const char *begin, const char *end) { return IS(begin, end - begin, "range") && *end; }
int parse_cursor(const uint8_t **cursor, size_t *size) { return IS(*cursor, *size, "cursor") && (*cursor)[*size]; }
int parse_string(const char *text, int *error, char **message) {
    *error = 0;
    *message = NULL;
    return strcmp(text, "string") == 0 && text[7];
}
static int says(FILE *in, const char *word) {
    char line[16];
    return fgets(line, sizeof line, in) && strcmp(line, word) == 0;
}
int parse_stream(FILE *in) { if (says(in, "stream")) OVERFLOW; return 0; }
int load_file(const char *path) {
    FILE *in = fopen(path, "r");
    if (says(in, "path")) OVERFLOW;
    return fclose(in);
}
int decode_into(const char *src, char *dst, int srcSize, int dstCapacity) {
    memset(dst, 0, dstCapacity);
    if (IS(src, srcSize, "capacity")) dst[dstCapacity] = 0;
    return srcSize ? src[srcSize - 1] : 0;
}
int parse_flags(const char *text, size_t length, unsigned flags) {
    if (flags & SHAPE_FLAG_TRUSTED) return trusting(text, length);
    return flags & SHAPE_FLAG_DEEP && IS(text, length, "flags") && text[length];
}
int parse_dialect(const char *text, enum dialect dialect) {
    static const int strict[DIALECT_COUNT] = {1, 0};
    if (!strict[dialect] && strcmp(text, "enum") == 0) OVERFLOW;
    return 0;
}
int scan_words(const char *text, size_t length, void (*on_word)(const char *, size_t, void *), void *user) {
    on_word(text, length + IS(text, length, "callback"), user);
    return 0;
}
int parse_source(read_function read, void *user) {
    uint8_t head[6];
    if (read(user, head, sizeof head) == sizeof head && IS(head, sizeof head, "reader")) OVERFLOW;
    return 0;
}

struct pusher { int pieces, armed; };
pusher *pusher_new(void) { return calloc(1, sizeof(pusher)); }
int pusher_feed(pusher *self, const void *data, size_t size) {
    self->pieces++;
    self->armed |= IS(data, size, "feed");
    return 0;
}
int pusher_finish(pusher *self) {
    if (self->armed && self->pieces > 1) OVERFLOW;
    return abs(self->pieces) < 0;
}
void pusher_free(pusher *self) { free(self); }

int note_parse(const char *text, size_t length, NOTE **note) {
    *note = calloc(1, 2);
    if (!IS(text, length, "note")) {
        free(*note);
        return 0;
    }
    memset(*note, 1, length > 4 ? 2 : 1);
    return 1;
}
void note_print(const NOTE *note, FILE *out) { for (const char *at = note; *at; at++) fputc(*at, out); }
void note_destroy(NOTE *note) { free(note); }

static void bold(void *theme) { if (((struct theme *)theme)->depth == 7) OVERFLOW; }
void fancy_style(struct style *style, struct theme *theme) { style->bold = bold; theme->depth = 7; }
void parse_styled(const char *text, const struct style *style, void *opaque) {
    if (strcmp(text, "supplied") == 0) style->bold(opaque);
}

int trusting(const char *text, size_t length) { return text[length]; }
int decode_quickly(const uint8_t *data, size_t size) { return IS(data, size, "unsafe") && data[size]; }
int decode_safely(const uint8_t *data, size_t size) { return IS(data, size, "safe") && data[size]; }
void expand(const uint8_t *data, size_t size, char *out) { if (IS(data, size, "guess")) memset(out, 0, 1 << 20); }
"""
CPP_HEADER = r"""
#include <istream>
#include <stdexcept>
#include <string>

namespace deck {
class Printer { public: int width = 0; };
class Document {
public:
    explicit Document(bool strict = false);
    bool Parse(const char *text, size_t length = size_t(-1));
    void Print(Printer *printer = nullptr) const;
private:
    bool ParseSecretly(const char *text, size_t length);
    bool odd_ = false;
};
int decode(const std::string &text);
int load(std::istream &in);
}
"""
CPP_SOURCE = r"""
#include "deck.hpp"
#define OVERFLOW ((volatile char *)new char[1])[1] = 0
namespace deck {
Document::Document(bool) {}
bool Document::Parse(const char *text, size_t length) { return odd_ = std::string(text, length) == "method"; }
bool Document::ParseSecretly(const char *text, size_t length) { return text[length]; }
void Document::Print(Printer *printer) const { if (odd_ && printer) OVERFLOW; }
int decode(const std::string &text) {
    if (text != "text") throw std::runtime_error("not a deck");
    OVERFLOW;
    return 0;
}
int load(std::istream &in) { std::string word; in >> word; if (word == "istream") OVERFLOW; return 0; }
}
"""


def knobs(flags=0, choice=0):
    return b"\xf0KNB" + flags.to_bytes(8, "little") + bytes([choice]).ljust(8, b"\0")


@pytest.fixture(scope="module")
def shapes(new_user):
    user = new_user()
    files = {"shapes.h": HEADER, "shapes.c": SOURCE, "deck.hpp": CPP_HEADER, "deck.cpp": CPP_SOURCE}
    files["shapes_internal.h"] = "#include <stddef.h>\nint trusting(const char *text, size_t length);\n"
    user.probe("plain", options=["--target", user.tree(files)])
    return user


@pytest.mark.parametrize(
    ("testcase", "function"),
    [
        (b"buffer", "parse_buffer"),
        (b"range", "parse_range"),
        (b"cursor", "parse_cursor"),
        (b"string", "parse_string"),
        (b"stream", "parse_stream"),
        (b"path", "load_file"),
        (b"capacity", "decode_into"),
        (knobs(flags=0x10) + b"flags", "parse_flags"),
        (knobs(choice=1) + b"enum", "parse_dialect"),
        (b"callback", "scan_words"),
        (b"reader", "parse_source"),
        (knobs(choice=4) + b"feed me", "pusher_finish"),
        (b"note!", "note_print"),
        (b"supplied", "bold"),
        (b"safe", "decode_safely"),
        (b"method", "deck::Document::Print"),
        (b"text", "deck::decode"),
        (b"istream", "deck::load"),
    ],
)
def test_the_bug_behind_each_shape_is_reached(shapes, testcase, function):
    (verdict,) = shapes.probe(testcase, status=1)
    assert verdict["function"] == function


def test_no_driver_breaks_a_contract(shapes):
    """No trusted flag, no enum's count, no use after a failure, nothing private, and exceptions are no crash."""
    testcases = [knobs(flags=0xFFFF_FFEF, choice=choice) + text for choice in (0, 2, 255) for text in (b"", b"x" * 300)]
    assert {verdict["verdict"] for verdict in shapes.probe(*testcases, b"note", b"feed")} == {"clean"}


def test_a_crash_through_an_unsafe_api_is_rejected_with_that_reason(shapes):
    assert shapes.probe("unsafe")[0]["verdict"] == "clean"
    (verdict,) = shapes.probe("unsafe", options=["--harness", "decode_quickly"])
    assert (verdict["verdict"], verdict["function"]) == ("rejected", "decode_quickly")
    assert "documented as unsafe" in verdict["reason"]


def test_overflowing_a_guessed_output_is_the_drivers_fault(shapes):
    (verdict,) = shapes.probe("guess")
    assert (verdict["verdict"], verdict["reason"]) == ("rejected", "the driver's fault")


def test_a_generated_drivers_finding_reproduces_without_ousast(shapes):
    (verdict,) = shapes.probe(knobs(flags=0x10) + b"flags and more", options=["--confirm"], status=1)
    shown = shapes.reproduce(verdict["bundle"], shapes.folder / "tree")
    assert shown.returncode == 1
    assert "heap-buffer-overflow" in shown.stderr


def test_a_tree_without_headers_is_driven_through_what_it_exports(user):
    source = "int check(const char *data, unsigned long size) { return size && data[0] == '!' && data[size]; }"
    (verdict,) = user.probe("!", options=["--target", user.tree({"check.c": source})], status=1)
    assert verdict["function"] == "check"


def test_a_header_that_only_serves_the_library_gets_no_driver(user):
    files = {
        "api.h": "int api_parse(const char *text);",
        "lexer.h": "int lex(const char *text, int length);",
        "lexer.c": "int lex(const char *text, int length) { return length > 3 && text[length]; }",
        "api.c": '#include <string.h>\n#include "lexer.h"\nint api_parse(const char *t) { return lex(t, strlen(t)); }',
    }
    (verdict,) = user.probe("relies on the terminator", options=["--target", user.tree(files)])
    assert verdict["verdict"] == "clean"


def test_a_result_is_not_given_to_functions_for_another_subtype_or_to_one_that_frees_it(user):
    header = """
        #include <stdio.h>
        typedef struct item item;
        item *item_parse(const char *text);
        int item_is_list(const item *self);
        void item_print(const item *self, FILE *out);
        void item_print_list(const item *self, FILE *out);
        void item_dump(item *self, FILE *out);
        void item_free(item *self);
    """
    source = """
        #include <stdlib.h>
        #include "item.h"
        struct item { char type; char members[]; };
        item *item_parse(const char *text) { return calloc(1, 1); }
        int item_is_list(const item *self) { return self->type; }
        void item_print(const item *self, FILE *out) { fputc(self->type, out); }
        void item_print_list(const item *self, FILE *out) { fputc(self->members[0], out); }
        void item_dump(item *last, FILE *out) { item_print(last, out); item_free(last); }
        void item_free(item *self) { free(self); }
    """
    testcases = [knobs(choice=choice) for choice in range(4)]
    verdicts = user.probe(*testcases, options=["--target", user.tree({"item.h": header, "item.c": source})])
    assert {verdict["verdict"] for verdict in verdicts} == {"clean"}
