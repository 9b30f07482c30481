#include "mosaic.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SIDE 512
#define MAX_TILE 32
#define MAX_COLOURS 256
#define CHUNK_OVERHEAD 7

struct picture {
    unsigned width, height, tile, depth;
    uint8_t *pixels;
    uint8_t *palette;
    unsigned colours;
    uint8_t gamma[16];
};

static unsigned be16(const uint8_t *at) {
    return at[0] << 8 | at[1];
}

static int hash_matches(const uint8_t *chunk, size_t length) {
    uint32_t hash = 2166136261u;
    uint8_t difference = 0;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ chunk[i]) * 16777619u;
    for (int i = 0; i < 4; i++)
        difference |= chunk[length + i] ^ (uint8_t)(hash >> (24 - 8 * i));
    return !difference;
}

/* Width, height, the side of a tile, and bits for each pixel. */
static int read_header(struct picture *picture, const uint8_t *body, size_t length) {
    if (length != 6 || picture->pixels)
        return 0;
    unsigned width = be16(body), height = be16(body + 2), tile = body[4], depth = body[5];
    if (width - 1 >= MAX_SIDE || height - 1 >= MAX_SIDE || tile - 1 >= MAX_TILE)
        return 0;
    if (depth != 1 && depth != 2 && depth != 4 && depth != 8)
        return 0;
    picture->width = width;
    picture->height = height;
    picture->tile = tile;
    picture->depth = depth;
    picture->pixels = calloc(width, height);
    return picture->pixels != NULL;
}

/* Red, green and blue for each colour. Those that are left out are black. */
static int read_palette(struct picture *picture, const uint8_t *body, size_t length) {
    unsigned colours = 1u << picture->depth;
    if (length % 3 != 0 || length / 3 > colours)
        return 0;
    free(picture->palette);
    picture->palette = calloc(colours, 3);
    if (!picture->palette)
        return 0;
    memcpy(picture->palette, body, length);
    picture->colours = colours;
    return 1;
}

/* Pairs of a level and its boost. */
static int read_gamma(struct picture *picture, const uint8_t *body, size_t length) {
    for (size_t at = 0; at + 1 < length; at += 2)
        picture->gamma[body[at] / 17] = body[at + 1];
    return 1;
}

static uint8_t sample(const uint8_t *bits, size_t index, unsigned depth) {
    size_t bit = index * depth;
    return (bits[bit / 8] >> (8 - depth - bit % 8)) & ((1u << depth) - 1);
}

/* A column, a row, and the tile's packed pixels. Tiles at the edges are clipped. */
static int draw_tile(struct picture *picture, const uint8_t *body, size_t length) {
    unsigned tile = picture->tile;
    if (length != 2 + (tile * tile * picture->depth + 7) / 8)
        return 0;
    unsigned left = body[0] * tile, top = body[1] * tile;
    if (left >= picture->width || top >= picture->height)
        return 0;
    unsigned columns = picture->width - left < tile ? picture->width - left : tile;
    unsigned rows = picture->height - top < tile ? picture->height - top : tile;
    for (unsigned y = 0; y < rows; y++)
        for (unsigned x = 0; x < columns; x++)
            picture->pixels[(top + y) * picture->width + left + x] = sample(body + 2, y * tile + x, picture->depth);
    return 1;
}

/* The column and row of one whole tile, and those of the tile that becomes its copy. */
static int copy_tile(struct picture *picture, const uint8_t *body, size_t length) {
    unsigned tile = picture->tile, across = picture->width / tile, down = picture->height / tile;
    if (length != 4 || body[0] >= across || body[2] >= across || body[1] >= down || body[3] >= down)
        return 0;
    for (unsigned y = 0; y < tile; y++) {
        uint8_t *from = picture->pixels + (body[1] * tile + y) * picture->width + body[0] * tile;
        uint8_t *to = picture->pixels + (body[3] * tile + y) * picture->width + body[2] * tile;
        memmove(to, from, tile);
    }
    return 1;
}

/* The first row, the number of rows, and how far to the right they move. */
static int scroll_rows(struct picture *picture, const uint8_t *body, size_t length) {
    uint8_t carried[MAX_SIDE / 2];
    if (length != 6)
        return 0;
    unsigned first = be16(body), rows = be16(body + 2), width = picture->width, shift = be16(body + 4) % width;
    if (first > picture->height || rows > picture->height - first)
        return 0;
    for (uint8_t *row = picture->pixels + first * width; rows > 0; rows--, row += width) {
        unsigned rest = width - shift;
        if (shift <= width / 2 + 1) {
            memcpy(carried, row + rest, shift);
            memmove(row + shift, row, rest);
            memcpy(row, carried, shift);
        } else {
            memcpy(carried, row, rest);
            memmove(row, row + rest, shift);
            memcpy(row + shift, carried, rest);
        }
    }
    return 1;
}

/* Later tiles have this many bits for each pixel. */
static int change_depth(struct picture *picture, const uint8_t *body, size_t length) {
    if (length != 1 || body[0] == 0 || 8 % body[0] != 0)
        return 0;
    picture->depth = body[0];
    return 1;
}

static long total_brightness(const struct picture *picture) {
    long total = 0;
    for (size_t i = 0; i < (size_t)picture->width * picture->height; i++) {
        unsigned level = picture->pixels[i];
        if (picture->colours) {
            const uint8_t *colour = picture->palette + 3 * level;
            level = (colour[0] + 2u * colour[1] + colour[2]) / 4;
        }
        total += level + picture->gamma[level >> 4];
    }
    return total;
}

static int read_chunk(struct picture *picture, uint8_t type, const uint8_t *body, size_t length) {
    if (type == 'H')
        return read_header(picture, body, length);
    if (!picture->pixels)
        return 0;
    switch (type) {
    case 'P':
        return read_palette(picture, body, length);
    case 'G':
        return read_gamma(picture, body, length);
    case 'T':
        return draw_tile(picture, body, length);
    case 'C':
        return copy_tile(picture, body, length);
    case 'S':
        return scroll_rows(picture, body, length);
    case 'D':
        return change_depth(picture, body, length);
    }
    return type >= 'a';
}

long mosaic_brightness(const uint8_t *data, size_t size) {
    if (size < 4 || memcmp(data, "MOSC", 4) != 0)
        return -1;
    struct picture picture = {0};
    int sound = 1;
    for (size_t at = 4; sound && size - at >= CHUNK_OVERHEAD;) {
        size_t length = be16(data + at + 1);
        sound = length <= size - at - CHUNK_OVERHEAD && hash_matches(data + at, 3 + length) &&
                read_chunk(&picture, data[at], data + at + 3, length);
        at += length + CHUNK_OVERHEAD;
    }
    long total = sound && picture.pixels ? total_brightness(&picture) : -1;
    free(picture.pixels);
    free(picture.palette);
    return total;
}
