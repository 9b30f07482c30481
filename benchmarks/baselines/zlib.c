#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "zlib.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t output[4096];
    z_stream stream = {0};
    if (size < 1 || inflateInit2(&stream, data[0] & 1 ? -15 : 15 + 32) != Z_OK)
        return 0;
    stream.next_in = (Bytef *)data + 1;
    stream.avail_in = size - 1;
    for (int round = 0; round < 64; round++) {
        stream.next_out = output;
        stream.avail_out = sizeof output;
        if (inflate(&stream, Z_NO_FLUSH) != Z_OK)
            break;
    }
    inflateEnd(&stream);
    return 0;
}
