/* Keeps the branches of a text for the second pass, in about ten bytes each. */
#pragma once

#include "base/buffer.h"
#include "model/branch_source.h"

/* Zero-initialised is empty. */
struct branch_store {
    struct buffer bytes;
    VEC(const void *) targets; /* functions, and the reasons of gaps */
    struct map target_numbers; /* their indexes + 1 */
    struct branch last;
    uint32_t last_tid;
};

void branch_store_add(struct branch_store *store, uint32_t tid, const struct branch *branch);
/* For struct branch_source, whose context is the store. */
void branch_store_replay(const void *context, const struct model *model,
                         const struct branch_sink *sink);
void branch_store_fini(struct branch_store *store);
