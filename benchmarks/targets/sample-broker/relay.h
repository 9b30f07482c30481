#ifndef RELAY_H
#define RELAY_H

#include <stddef.h>
#include <stdint.h>

/* A message broker's journal: "RLAY", then frames. A frame is a command, a topic, a length, that many bytes, and a
 * little-endian 32-bit link that ties it to all the frames before it. */

/* Replays the journal up to its first broken frame. Returns how many bytes were delivered, or -1 for no journal. */
long relay_replay(const uint8_t *data, size_t size);

#endif
