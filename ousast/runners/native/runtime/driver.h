/* What generated drivers share.
 *
 * A testcase is given to the library as it is. Only if it starts with "\xF0KNB" do the next 16 bytes set the
 * driver's four knobs, which choose flags, capacities and which function uses the result; otherwise they are 0.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OUSAST_HELPER static __attribute__((unused, noinline, no_sanitize("coverage")))

static struct {
    const uint8_t *data;
    size_t size, fed;
    uint32_t knobs[4];
    void *blocks[64];
    int block_count;
} ousast;

/* Memory lasts until the next testcase, because a library may keep pointers into what it was given. */
OUSAST_HELPER void *ousast_block(size_t size) {
    void *block = malloc(size);
    if (ousast.block_count < 64)
        ousast.blocks[ousast.block_count++] = block;
    return block;
}

OUSAST_HELPER void ousast_begin(const uint8_t *data, size_t size) {
    size_t header = 4 + sizeof ousast.knobs;
    while (ousast.block_count)
        free(ousast.blocks[--ousast.block_count]);
    memset(ousast.knobs, 0, sizeof ousast.knobs);
    if (size >= header && data[0] == 0xF0 && data[1] == 'K' && data[2] == 'N' && data[3] == 'B') {
        memcpy(ousast.knobs, data + 4, sizeof ousast.knobs);
        data += header;
        size -= header;
    }
    ousast.data = data;
    ousast.size = size;
    ousast.fed = 0;
}

/* Bytes 0 to 7 of the knobs are two flag words; each of the other eight makes one choice. */
#define ousast_flags(number) (ousast.knobs[(number) % 2])
#define ousast_choice(number, among) (((const uint8_t *)&ousast.knobs[2])[(number) % 8] % (among))

/* Exactly as long as the input, so that one byte too many is seen. Even an empty allocation has a readable byte. */
OUSAST_HELPER void *ousast_buffer(void) {
    return (char *)memcpy(ousast_block(ousast.size), ousast.data, ousast.size) + (ousast.size == 0);
}

OUSAST_HELPER char *ousast_terminated(const uint8_t *data, size_t size) {
    char *text = (char *)memcpy(ousast_block(size + 1), data, size);
    text[size] = '\0';
    return text;
}

OUSAST_HELPER size_t ousast_text_size(const uint8_t *data, size_t size) {
    const uint8_t *end = (const uint8_t *)memchr(data, 0, size);
    return end ? end - data : size;
}

/* The input up to its first NUL. */
OUSAST_HELPER char *ousast_string(void) {
    return ousast_terminated(ousast.data, ousast_text_size(ousast.data, ousast.size));
}

/* Drops the input's first string, for a call that needs a second one. An input with no NUL serves as both. */
OUSAST_HELPER void ousast_next_part(void) {
    size_t first = ousast_text_size(ousast.data, ousast.size);
    if (first < ousast.size) {
        ousast.data += first + 1;
        ousast.size -= first + 1;
    }
}

/* For an output whose size the API does not take. A fault in it is the driver's, by this function's name. */
#define OUSAST_GUESSED_SIZE (16 * ousast.size + 16384)
OUSAST_HELPER void *ousast_guessed_output(void) {
    void *volatile block = ousast_block(OUSAST_GUESSED_SIZE);
    return block;
}

OUSAST_HELPER char *ousast_path(void) {
    static char path[] = "testcase";
    int file = open(path, O_WRONLY | O_CREAT, 0644);
    (void)!write(file, ousast.data, ousast.size);
    (void)!ftruncate(file, ousast.size);
    close(file);
    return path;
}

/* Whether or not the library closed the last one, this one takes its place. */
OUSAST_HELPER int ousast_descriptor(void) {
    int file = open(ousast_path(), O_RDONLY);
    dup2(file, 200);
    close(file);
    return 200;
}

OUSAST_HELPER FILE *ousast_stream(void) { return fopen(ousast_path(), "rb"); }

OUSAST_HELPER FILE *ousast_sink(void) {
    static FILE *sink;
    return sink ? sink : (sink = fopen("/dev/null", "wb"));
}

/* For a read callback. */
OUSAST_HELPER size_t ousast_feed(void *buffer, size_t wanted) {
    size_t size = wanted < ousast.size - ousast.fed ? wanted : ousast.size - ousast.fed;
    if (size)
        memcpy(buffer, ousast.data + ousast.fed, size);
    ousast.fed += size;
    return size;
}

/* Reads both ends of what a callback is given, as any real callback would. */
OUSAST_HELPER void ousast_touch(const void *data, size_t size) {
    if (data && size)
        (void)(((const volatile char *)data)[0] + ((const volatile char *)data)[size - 1]);
}
