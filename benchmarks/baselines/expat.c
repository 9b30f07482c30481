#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expat.h"

static void on_start(void *user, const XML_Char *name, const XML_Char **attributes) {}
static void on_end(void *user, const XML_Char *name) {}
static void on_text(void *user, const XML_Char *text, int size) {}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 1)
        return 0;
    XML_Parser parser = data[0] & 1 ? XML_ParserCreateNS(NULL, '!') : XML_ParserCreate(NULL);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_Parse(parser, (const char *)data + 1, size - 1, XML_TRUE);
    XML_ParserFree(parser);
    return 0;
}
