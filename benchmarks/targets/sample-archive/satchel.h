#ifndef SATCHEL_H
#define SATCHEL_H

#include <stddef.h>
#include <stdint.h>

/* An archive: "STCH", a count, that many 12-byte directory entries, the Adler-32 of those entries, and the payloads.
 * An entry is a kind, a method, a 16-bit offset, stored size and full size, and the Adler-32 of its stored bytes.
 * Numbers are little-endian, and offsets count from the first payload. */

/* Unpacks every member. Returns the number of bytes in the files, or -1 if the archive is damaged. */
long satchel_check(const uint8_t *data, size_t size);

#endif
