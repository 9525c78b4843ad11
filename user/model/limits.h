/* What is known of each setting in bpf/abi/limits.h. */
#pragma once

#include "bpf/abi/limits.h"

/* Bits, so that several can be asked for. */
enum limit_kind {
    LIMIT_KIND_IO = 1 << 0,
    LIMIT_KIND_MEMORY = 1 << 1,
    LIMIT_KIND_DIRTY = 1 << 2,
};

enum limit_unit {
    LIMIT_UNIT_BYTES,
    LIMIT_UNIT_BYTES_PER_S,
    LIMIT_UNIT_IOPS,
};

struct limit_info {
    const char *name; /* "memory.max" */
    enum limit_kind kind;
    enum limit_unit unit;
};

extern const struct limit_info limit_infos[LIMIT_SETTINGS];
