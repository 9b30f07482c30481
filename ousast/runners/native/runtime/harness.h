/* The harnesses that are linked into one binary. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct harness {
    const char *name;
    int (*run)(const uint8_t *data, size_t size);
};

/* Written by the build; ends with a null name. */
extern const struct harness ousast_harnesses[];

static inline const struct harness *ousast_harness(const char *name) {
    for (const struct harness *harness = ousast_harnesses; harness->name; harness++)
        if (strcmp(harness->name, name) == 0)
            return harness;
    abort();
}
