#include "parcel.h"

#include <stdlib.h>

#define LARGEST_LABEL 65536

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : stdin;
    uint8_t *data = malloc(LARGEST_LABEL);
    if (!file || !data)
        return 2;
    size_t size = fread(data, 1, LARGEST_LABEL, file);
    parcel *label = parcel_parse(data, size);
    free(data);
    fclose(file);
    if (!label)
        return 1;
    parcel_print(label, stdout);
    parcel_free(label);
    return 0;
}
