#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mkdio.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t flags;
    char *html;
    if (size < 4)
        return 0;
    memcpy(&flags, data, 4);
    MMIOT *document = mkd_string((const char *)data + 4, size - 4, flags);
    if (document) {
        if (mkd_compile(document, flags))
            mkd_document(document, &html);
        mkd_cleanup(document);
    }
    return 0;
}
