#include "satchel.h"

#include <stdlib.h>
#include <string.h>

#define ENTRY_SIZE 12
#define MAX_MEMBERS 16
#define PATH_SIZE 64
#define COMMENT_SIZE 48

enum kind { KIND_FILE = 1, KIND_FOLDER, KIND_NAME, KIND_PATCH, KIND_COMMENT };
enum method { METHOD_STORED, METHOD_RUNS, METHOD_WINDOW };

struct member {
    uint8_t kind;
    uint8_t *bytes;
    size_t size;
};

struct archive {
    struct member members[MAX_MEMBERS];
    unsigned count;
    size_t folder_length;
    char comment[COMMENT_SIZE];
    char *path;
    long total;
};

static unsigned le16(const uint8_t *at) {
    return at[0] | at[1] << 8;
}

static uint32_t le32(const uint8_t *at) {
    return le16(at) | (uint32_t)le16(at + 2) << 16;
}

static int is_intact(const uint8_t *data, size_t size, const uint8_t *expected) {
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + data[i]) % 65521;
        high = (high + low) % 65521;
    }
    return ((high << 16 | low) ^ le32(expected)) == 0;
}

/* Pairs of a count and a byte. */
static int expand_runs(uint8_t *out, size_t full, const uint8_t *in, size_t stored) {
    size_t made = 0;
    for (size_t at = 0; at + 1 < stored; at += 2) {
        size_t run = in[at] + 1u;
        if (run > full - made)
            return 0;
        memset(out + made, in[at + 1], run);
        made += run;
    }
    return made == full;
}

/* A tag below 128 is followed by that many literals plus one. Any other is a match, followed by its distance. */
static int expand_window(uint8_t *out, size_t full, const uint8_t *in, size_t stored) {
    size_t made = 0, at = 0;
    while (at + 1 < stored) {
        size_t tag = in[at++], length = (tag & 127) + 1;
        if (length > full - made)
            return 0;
        if (tag < 128) {
            if (length > stored - at)
                return 0;
            memcpy(out + made, in + at, length);
            at += length;
            made += length;
            continue;
        }
        size_t distance = in[at++];
        if (distance == 0 || distance > made)
            return 0;
        for (length += 2; length > 0; length--, made++)
            out[made] = out[made - distance];
    }
    return made == full;
}

static int expand(struct member *member, uint8_t method, const uint8_t *in, size_t stored) {
    switch (method) {
    case METHOD_STORED:
        if (stored != member->size)
            return 0;
        memcpy(member->bytes, in, stored);
        return 1;
    case METHOD_RUNS:
        return expand_runs(member->bytes, member->size, in, stored);
    case METHOD_WINDOW:
        return expand_window(member->bytes, member->size, in, stored);
    }
    return 0;
}

static int enter_folder(struct archive *archive, const struct member *folder) {
    if (folder->size + 1 >= PATH_SIZE - archive->folder_length)
        return 0;
    memcpy(archive->path + archive->folder_length, folder->bytes, folder->size);
    archive->folder_length += folder->size;
    archive->path[archive->folder_length++] = '/';
    return 1;
}

static int set_name(struct archive *archive, const struct member *name) {
    if (name->size >= PATH_SIZE || memchr(name->bytes, '/', name->size))
        return 0;
    memcpy(archive->path + archive->folder_length, name->bytes, name->size);
    archive->path[archive->folder_length + name->size] = '\0';
    return 1;
}

/* The number of an earlier file, an offset into it, and the bytes that go there. */
static int apply_patch(struct archive *archive, const struct member *patch) {
    if (patch->size < 3 || patch->bytes[0] >= archive->count)
        return 0;
    struct member *file = &archive->members[patch->bytes[0]];
    size_t offset = le16(patch->bytes + 1), length = patch->size - 3;
    if (file->kind != KIND_FILE || offset > file->size || length > file->size - offset)
        return 0;
    memcpy(file->bytes + offset, patch->bytes + 3, length);
    return 1;
}

static int set_comment(struct archive *archive, const struct member *comment) {
    size_t kept = comment->size % COMMENT_SIZE;
    memcpy(archive->comment, comment->bytes + comment->size - kept, kept);
    archive->comment[kept] = '\0';
    return 1;
}

static int install(struct archive *archive, const struct member *member) {
    switch (member->kind) {
    case KIND_FILE:
        archive->total += (long)member->size;
        return 1;
    case KIND_FOLDER:
        return enter_folder(archive, member);
    case KIND_NAME:
        return set_name(archive, member);
    case KIND_PATCH:
        return apply_patch(archive, member);
    case KIND_COMMENT:
        return set_comment(archive, member);
    }
    return 0;
}

static int unpack(struct archive *archive, const uint8_t *entry, const uint8_t *payloads, size_t size) {
    size_t offset = le16(entry + 2), stored = le16(entry + 4);
    if (offset > size || stored > size - offset || !is_intact(payloads + offset, stored, entry + 8))
        return 0;
    struct member *member = &archive->members[archive->count++];
    member->kind = entry[0];
    member->size = le16(entry + 6);
    member->bytes = malloc(member->size ? member->size : 1);
    return member->bytes && expand(member, entry[1], payloads + offset, stored) && install(archive, member);
}

long satchel_check(const uint8_t *data, size_t size) {
    if (size < 5 || memcmp(data, "STCH", 4) != 0 || data[4] > MAX_MEMBERS)
        return -1;
    const uint8_t *directory = data + 5;
    size_t directory_size = data[4] * ENTRY_SIZE, header_size = 5 + directory_size + 4;
    if (size < header_size || !is_intact(directory, directory_size, directory + directory_size))
        return -1;
    struct archive archive = {.path = calloc(1, PATH_SIZE)};
    int sound = archive.path != NULL;
    for (size_t at = 0; sound && at < directory_size; at += ENTRY_SIZE)
        sound = unpack(&archive, directory + at, data + header_size, size - header_size);
    for (unsigned i = 0; i < archive.count; i++)
        free(archive.members[i].bytes);
    free(archive.path);
    return sound ? archive.total : -1;
}
