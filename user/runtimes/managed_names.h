/*
 * The functions that one runtime's reader has named. They have no code of their own, so each gets
 * a made-up location in a MODULE_MANAGED: its number. Zero-initialised but for `module` is empty.
 */
#pragma once

#include "base/map.h"
#include "symbols/symbol_table.h"
#include "trace/location.h"

struct managed_names {
    uint32_t module;
    struct symbol_table table; /* the symbol at offset N is its Nth */
    struct map by_hash;        /* index + 1 */
    size_t text_bytes;
};

/*
 * The same location for the same three, in every process and for the whole recording. The texts are
 * copied, and cut if very long. `file` may be NULL; `line` is where the function begins, or 0.
 * A program that makes functions without end gets one name for all those beyond a limit.
 */
struct location managed_names_add(struct managed_names *names, const char *name, const char *file,
                                  uint32_t line);
/* NULL for a location that is not one of these. Valid until the next is added. */
const struct symbol *managed_names_find(const struct managed_names *names,
                                        struct location location);
void managed_names_fini(struct managed_names *names);
