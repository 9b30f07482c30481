#ifndef MOSAIC_H
#define MOSAIC_H

#include <stddef.h>
#include <stdint.h>

/* A tiled picture: "MOSC", then chunks. A chunk is a type letter, a 16-bit length, that many bytes, and the FNV-1a
 * hash of all that. Numbers are big-endian. */

/* Draws the picture. Returns the sum of its pixels' brightness, or -1 if it is damaged. */
long mosaic_brightness(const uint8_t *data, size_t size);

#endif
