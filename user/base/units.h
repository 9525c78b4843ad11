/* Numbers with units, as people type them. Bad text gives false and leaves `out` alone. */
#pragma once

#include "base/util.h"

/* "500ms", "1.5s", "2m"; also ns, us and h. A bare number counts seconds. */
bool parse_duration(const char *text, uint64_t *out_ns);
/* "4M", "256K", "1GiB", "4096": powers of 1024. */
bool parse_size(const char *text, uint64_t *out_bytes);
/* Decimal digits alone, within the bounds. */
bool parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *out);
