#include "satchel.h"

#include <stdio.h>
#include <stdlib.h>

#define LARGEST_FILE 65536

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : stdin;
    uint8_t *data = malloc(LARGEST_FILE);
    if (!file || !data)
        return 2;
    size_t size = fread(data, 1, LARGEST_FILE, file);
    fclose(file);
    long total = satchel_check(data, size);
    free(data);
    if (total < 0)
        return 1;
    printf("%ld bytes\n", total);
    return 0;
}
