/* How a module's code changed while it was recorded. Zero-initialised is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "symbols/module.h"
#include "symbols/symbol_table.h"

/* A function that was not there for the whole recording. */
struct transient {
    struct symbol symbol;
    uint64_t start_ns; /* 0 if it was there from the start */
    uint64_t end_ns;   /* UINT64_MAX if it stayed */
    uint64_t copied_ns;
    const uint8_t *code; /* all of the symbol's; or NULL */
};

struct code_history {
    VEC(struct code_patch) patches;   /* once settled, by offset */
    VEC(struct transient) transients; /* likewise */
    uint64_t longest_patch_bytes;
    bool is_settled;
    struct map copies; /* of patched code, by offset and time */
    struct arena memory;
};

/* These copy what they are given. Changes may come in any order. */
void code_history_patch(struct code_history *history, const struct code_patch *patch);
void code_history_load(struct code_history *history, const struct code_load *load);
void code_history_fini(struct code_history *history);

/* The one that held `offset` then, or NULL. */
struct transient *code_history_transient(struct code_history *history, uint64_t offset,
                                         uint64_t at_ns);
/* Narrows a version, which has no code yet, to the offsets and times that no other one claims. */
void code_history_narrow(const struct code_history *history, uint64_t offset, uint64_t at_ns,
                         struct code_version *version);
/* Gives a version the `size_bytes` that were there then, and narrows its time to theirs. */
void code_history_replay(struct code_history *history, uint64_t at_ns, size_t size_bytes,
                         struct code_version *version);
