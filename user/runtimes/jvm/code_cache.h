/*
 * HotSpot's generated code. It comes in blobs: a compiled method, or stubs. A compiled method lists
 * its sites, which are calls and polls for a safepoint, each with the methods inlined there.
 */
#pragma once

#include "runtimes/jvm/methods.h"

enum blob_kind {
    BLOB_METHOD,
    BLOB_ADAPTER, /* between interpreted and compiled code; moves the return address about */
    BLOB_STUB,
};

struct jvm_blob {
    enum blob_kind kind;
    uint64_t address;
    uint64_t code_start;
    uint64_t code_end;
    uint64_t frame_bytes;  /* with the return address; 0 if its frames have no fixed size */
    uint64_t prologue_end; /* code_start if it is not known */
    uint64_t name_address;
    uint64_t checked_ns;

    /* BLOB_METHOD */
    uint32_t compile_id;
    uint32_t original_pc_offset; /* in a frame that is to be deoptimised */
    uint64_t method;
    uint64_t scopes;
    uint64_t metadata;
    struct jvm_site *sites;
    size_t site_count;
};

struct jvm_frames {
    const struct location *items; /* innermost first */
    size_t count;
};

/* How much of its frame a compiled method has at some instruction. */
enum frame_stage {
    STAGE_RETURN_ADDRESS = 1,
    STAGE_PUSHED_BP,
    STAGE_BP_UNSAVED, /* the room is made, and bp is still the caller's */
    STAGE_WHOLE,
};

/* Zero-initialised but for `methods` is empty. */
struct jvm_code_cache {
    struct jvm_methods methods;
    struct arena arena;
    size_t size_bytes;
    struct map by_address;
    struct map by_segment;
    struct map stages;
};

/* Call it between frames: it may drop all that was given before. */
void jvm_code_cache_trim(struct jvm_code_cache *cache);
void jvm_code_cache_fini(struct jvm_code_cache *cache);

/* The blob whose code holds that address, or NULL. */
struct jvm_blob *jvm_blob_at(struct jvm_code_cache *cache, uint64_t address, uint64_t time_ns);

/* These are for a BLOB_METHOD. */
bool jvm_blob_has_site(const struct jvm_blob *blob, uint64_t pc);
/* The methods at the first site from `pc` on; past the last, the compiled method alone. */
struct jvm_frames jvm_blob_frames(struct jvm_code_cache *cache, struct jvm_blob *blob, uint64_t pc,
                                  uint64_t time_ns);
enum frame_stage jvm_blob_stage(struct jvm_code_cache *cache, const struct jvm_blob *blob,
                                uint64_t pc);
