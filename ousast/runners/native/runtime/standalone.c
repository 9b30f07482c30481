/* Runs a libFuzzer driver once, on the file that is named, held in a buffer of exactly its size. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "rb");
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    rewind(file);
    /* An empty allocation has one readable byte, so an empty input starts just past it. */
    uint8_t *data = (uint8_t *)malloc(size) + (size == 0);
    size = fread(data, 1, size, file);
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&(int){1}, &argv);
    LLVMFuzzerTestOneInput(data, size);
    return 0;
}
