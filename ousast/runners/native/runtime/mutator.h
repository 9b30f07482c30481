/* Two mutations that libFuzzer lacks: turning a generated driver's knobs (see driver.h), and making a token long. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_SIZE = 4, FLAG_BYTES = 8, CHOICES = 8, HEADER_SIZE = MAGIC_SIZE + FLAG_BYTES + CHOICES };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const uint8_t magic[MAGIC_SIZE] = {0xF0, 'K', 'N', 'B'};

static void turn_a_knob(uint8_t *flags, unsigned *seed) {
    uint8_t *word = flags + 4 * (rand_r(seed) % 2), *choices = flags + FLAG_BYTES;
    switch (rand_r(seed) % 8) {
    case 0:
        for (int index = 0; index < 4; index++)
            word[index] = rand_r(seed);
        break;
    case 1:
    case 2:
        word[rand_r(seed) % 4 * (rand_r(seed) % 2)] ^= 1 << rand_r(seed) % 8;
        break;
    default:
        /* Drivers take their choices in order, so the first ones are the likeliest to matter. */
        choices[rand_r(seed) % (rand_r(seed) % 3 ? 3 : CHOICES)] = rand_r(seed) % (rand_r(seed) % 2 ? 256 : 24);
    }
}

/* Length earns no coverage, so libFuzzer is slow to fill a buffer of a few thousand bytes. */
static size_t stretch(uint8_t *data, size_t size, size_t most, unsigned *seed) {
    size_t at = rand_r(seed) % size, added = 32 << rand_r(seed) % 11;
    added = added < most - size ? added : most - size;
    memmove(data + at + added, data + at, size - at);
    memset(data + at, data[at + added], added);
    return size + added;
}

static size_t mutate_input(uint8_t *data, size_t size, size_t most, unsigned *seed) {
    if (size && size < most && rand_r(seed) % 256 == 0)
        return stretch(data, size, most, seed);
    return most ? LLVMFuzzerMutate(data, size, most) : 0;
}

/* Weak, because a tree's own driver may bring a mutator. */
__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static int has_knobs = -1;
    if (has_knobs < 0)
        has_knobs = getenv("OUSAST_KNOBS") != NULL;
    size_t header = has_knobs && size >= HEADER_SIZE && memcmp(data, magic, MAGIC_SIZE) == 0 ? HEADER_SIZE : 0;
    if (!has_knobs || rand_r(&seed) % 12 || size + HEADER_SIZE - header > most)
        return header + mutate_input(data + header, size - header, most > header ? most - header : 0, &seed);
    if (!header) {
        memmove(data + HEADER_SIZE, data, size);
        memset(data, 0, HEADER_SIZE);
        memcpy(data, magic, MAGIC_SIZE);
        size += HEADER_SIZE;
    }
    turn_a_knob(data + MAGIC_SIZE, &seed);
    return size;
}
