#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lz4.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { CAPACITY = 65536 };
    char *plain = malloc(CAPACITY);
    LZ4_decompress_safe((const char *)data, plain, size, CAPACITY);
    int bound = LZ4_compressBound(size);
    char *packed = malloc(bound);
    LZ4_decompress_safe(packed, plain, LZ4_compress_default((const char *)data, packed, size, bound), CAPACITY);
    free(packed);
    free(plain);
    return 0;
}
