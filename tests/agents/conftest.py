import pytest

HEADER = """\
#include <stddef.h>
typedef struct box box;
typedef struct { const char *bytes; size_t count; } slice;
struct order { slice *text; };
box *box_new(void);
void box_free(box *);
int box_size(box *);
/* Reads the `count` bytes of the slice. */
int box_total(struct order **order);
/* The slice must end with a NUL. */
int box_span(struct order **order);
/* Stamps the box with the slice, of any length. */
int box_stamp(box *, struct order **order);
int box_tag(struct order **order);
int box_mark(struct order **order);
int box_peek(struct order **order);
/* Only for trusted input. */
int box_load(struct order **order);
"""

SOURCE = """\
#include <stdlib.h>
#include <string.h>
#include "box.h"
#include "box_private.h"
struct box { int size; char stamp[4]; };
#define TEXT ((*order)->text)

box *box_new(void) { return calloc(1, sizeof(box)); }
void box_free(box *b) { b->size = 0; free(b); }
int box_size(box *b) { return b->size; }

int copy_tag(const char *bytes, size_t count) {
    char tag[4];
    if (count < 4 || memcmp(bytes, "TAG", 3)) return 0;
    memcpy(tag, bytes, count);
    return tag[0];
}

int box_total(struct order **order) {
    int total = 0;
    for (size_t at = 0; at < TEXT->count; at++) total += TEXT->bytes[at];
    return total;
}

int box_span(struct order **order) { return strlen(TEXT->bytes); }

int box_stamp(box *b, struct order **order) {
    if (TEXT->count < 1 || TEXT->bytes[0] != 'S') return 0;
    memcpy(b->stamp, TEXT->bytes, TEXT->count);
    return 1;
}

int box_tag(struct order **order) { return copy_tag(TEXT->bytes, TEXT->count); }

int box_mark(struct order **order) {
    char mark[4];
    if (TEXT->count < 1 || TEXT->bytes[0] != 'M') return 0;
    memcpy(mark, TEXT->bytes, TEXT->count);
    return mark[0];
}

int box_peek(struct order **order) { return TEXT->count == 3 ? *(volatile int *)0 : 0; }
int box_load(struct order **order) { return TEXT->bytes[TEXT->count]; }
"""

EXAMPLE = """\
#include "box.h"
int stamp_greeting(box *b) {
    slice text = {"Sir", 3};
    struct order order = {&text}, *first = &order;
    return box_stamp(b, &first);
}
"""

DRIVER = """\
#include <stdint.h>
#include <stdlib.h>
#include "box.h"
{prelude}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
    slice text = {{(const char *)data, size}};
    struct order order = {{&text}}, *first = &order;
    {body}
    return 0;
}}
"""


@pytest.fixture(scope="session")
def box_library():
    """No rule finds a way to give it input."""
    return {
        "include/box.h": HEADER,
        "box_private.h": "int copy_tag(const char *bytes, size_t count);\n",
        "box.c": SOURCE,
        "examples/greeting.c": EXAMPLE,
    }


@pytest.fixture(scope="session")
def driver():
    return lambda body, prelude="": DRIVER.format(body=body, prelude=prelude)
