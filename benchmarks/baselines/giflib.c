#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gif_lib.h"

struct source {
    const uint8_t *data;
    size_t size;
};

static int read_input(GifFileType *gif, GifByteType *buffer, int wanted) {
    struct source *source = gif->UserData;
    size_t size = (size_t)wanted < source->size ? (size_t)wanted : source->size;
    memcpy(buffer, source->data, size);
    source->data += size;
    source->size -= size;
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct source source = {data, size};
    int error;
    GifFileType *gif = DGifOpen(&source, read_input, &error);
    if (gif) {
        DGifSlurp(gif);
        DGifCloseFile(gif, &error);
    }
    return 0;
}
