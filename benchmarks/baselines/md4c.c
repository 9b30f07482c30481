#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "md4c-html.h"

static void discard(const MD_CHAR *text, MD_SIZE size, void *user) {}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint16_t flags;
    if (size < 3)
        return 0;
    memcpy(&flags, data, 2);
    md_html((const char *)data + 3, size - 3, discard, NULL, flags, data[2] & ~MD_HTML_FLAG_DEBUG);
    return 0;
}
