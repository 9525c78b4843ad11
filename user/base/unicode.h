/* Converts to UTF-8. iconv loads modules for that, which a static program or a slim image lacks. */
#pragma once

#include "base/util.h"

#define UTF8_MAX_BYTES 4

/* Writes one character and returns its length; 0 for a surrogate or a number beyond Unicode. */
size_t unicode_to_utf8(uint32_t code_point, char *out);

struct utf16_progress {
    size_t read_bytes;
    size_t written_bytes;
    bool is_malformed; /* it stopped at a lone surrogate */
};

/* Converts as many whole characters as there are. `out` needs three bytes for every two. */
struct utf16_progress utf16_to_utf8(const void *in, size_t in_bytes, bool is_big_endian, char *out);
