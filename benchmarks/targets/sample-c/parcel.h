#ifndef PARCEL_H
#define PARCEL_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* A shipping label: "PRCL", then records of a type byte, a length byte and that many bytes. */
typedef struct parcel parcel;

/* Returns NULL if the data is not a label. */
parcel *parcel_parse(const uint8_t *data, size_t size);
void parcel_print(const parcel *label, FILE *out);
void parcel_free(parcel *label);

#endif
