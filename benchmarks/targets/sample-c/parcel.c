#include "parcel.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ITEMS 8
#define CRC32_RESIDUE 0x2144DF1Cu

struct parcel {
    char sender[32];
    char postcode[12];
    char *note;
    const char *service;
    uint16_t *item_weights;
    unsigned items;
    unsigned escapes;
};

static const char *const SERVICES[4] = {"standard", "express", "overnight", "freight"};

static uint32_t crc32(const uint8_t *data, size_t size) {
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (0xEDB88320u & -(crc & 1));
    }
    return ~crc;
}

static void read_sender(parcel *label, const uint8_t *body, size_t length) {
    char name[24];
    memcpy(name, body, length);
    snprintf(label->sender, sizeof label->sender, "%.*s", (int)(length < sizeof name ? length : sizeof name), name);
}

static void read_postcode(parcel *label, const uint8_t *body, size_t length) {
    char code[256];
    memcpy(code, body, length);
    code[length] = '\0';
    if (strlen(code) < sizeof label->postcode)
        strcpy(label->postcode, code);
}

static void read_note(parcel *label, const uint8_t *body, size_t length) {
    char *note = malloc(length + 1);
    size_t used = 0;
    if (!note)
        return;
    for (size_t i = 0; i < length; i++) {
        if (body[i] == '\\') {
            label->escapes++;
            note[used++] = body[++i] == 'n' ? '\n' : '\\';
        } else {
            note[used++] = (char)body[i];
        }
    }
    note[used] = '\0';
    label->note = note;
}

static void read_service(parcel *label, const uint8_t *body, size_t length) {
    if (length > 0)
        label->service = SERVICES[body[0] >> 6];
}

static void read_customs(parcel *label, const uint8_t *body, size_t length) {
    unsigned count = body[0];
    if (label->item_weights || length < 1 + 2 * (size_t)count)
        return;
    label->item_weights = calloc(MAX_ITEMS, sizeof *label->item_weights);
    if (!label->item_weights)
        return;
    for (unsigned i = 0; i < count; i++)
        label->item_weights[i] = (uint16_t)(body[1 + 2 * i] | body[2 + 2 * i] << 8);
    label->items = count;
}

/* A customs declaration ends with its own CRC-32, least significant byte first. */
static void read_sealed(parcel *label, const uint8_t *body, size_t length) {
    if (length < 5 || body[0] == 0 || body[0] > 127)
        return;
    if (crc32(body, length) != CRC32_RESIDUE)
        return;
    read_customs(label, body, length - 4);
}

static void read_record(parcel *label, uint8_t type, const uint8_t *body, size_t length) {
    switch (type) {
    case 'S':
        read_sender(label, body, length);
        break;
    case 'P':
        read_postcode(label, body, length);
        break;
    case 'N':
        free(label->note);
        label->note = NULL;
        read_note(label, body, length);
        break;
    case 'V':
        read_service(label, body, length);
        break;
    case 'U':
        if (label->service[0] == 's')
            label->service = SERVICES[1];
        break;
    case 'C':
        read_sealed(label, body, length);
        break;
    }
}

parcel *parcel_parse(const uint8_t *data, size_t size) {
    if (size < 4 || memcmp(data, "PRCL", 4) != 0)
        return NULL;
    parcel *label = calloc(1, sizeof *label);
    for (size_t at = 4; label && size - at >= 2 && data[at + 1] <= size - at - 2; at += 2 + data[at + 1])
        read_record(label, data[at], data + at + 2, data[at + 1]);
    return label;
}

void parcel_print(const parcel *label, FILE *out) {
    fprintf(out, "From %s to %s, %u items\n", label->sender, label->postcode, label->items);
    if (label->note)
        fprintf(out, "%s\n", label->note);
}

void parcel_free(parcel *label) {
    free(label->note);
    free(label->item_weights);
    free(label);
}
