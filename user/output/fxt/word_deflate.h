/*
 * Deflate for FXT that is nearly all begins and ends of calls. zlib takes several times as long
 * over those as decoding them does, as it looks for matches at every byte.
 *
 * ISA-L comes close. But with its level 1 in place of this, a whole conversion of generated PT of a
 * C++ program takes 17 to 23% more CPU time, and the file is 25% larger. docs/dev/architecture.md
 * has more.
 */
#pragma once

#include "base/util.h"

/* The tables for one thread's use. What they held before has no effect. */
struct word_deflater;

/* For up to `max_bytes` at a time, which is at most 512 KiB. */
struct word_deflater *word_deflater_new(size_t max_bytes);
void word_deflater_free(struct word_deflater *deflater);

/*
 * Writes blocks of which none is final, and which end on a byte boundary. `in` is aligned to 8
 * bytes, and `out` has room for `size_bytes`. Gives 0 for data that zlib would suit better.
 */
size_t word_deflate(struct word_deflater *deflater, const uint8_t *in, size_t size_bytes,
                    uint8_t *out);
