/* What code a process had mapped, where and when. Both the recorder and the model keep these. */
#pragma once

#include "base/vec.h"

/* Code in a process from start_ns until it was replaced, or the process exec'd. */
struct mapping {
    uint64_t start_ns; /* 0 if it was there from the start */
    uint64_t end_ns;   /* UINT64_MAX if never */
    uint64_t address;
    uint64_t size_bytes;
    uint64_t offset;
    uint64_t reported_ns; /* when it was last known to be there; a remainder keeps this */
    uint32_t module;
    bool is_reloaded; /* its addresses have been seen to be unmapped and used again */
};

/* A vector of mappings. Zero-initialised is empty, and vec_fini frees it. */
struct address_space {
    VEC(struct mapping); /* the ended ones by end_ns, then the live ones by address */
    size_t ended_count;
};

/* Live mappings in a row. Like every pointer given here, valid until the space changes. */
struct live_mappings {
    struct mapping *items;
    size_t count;
};

static inline uint64_t mapping_end_address(const struct mapping *mapping)
{
    return mapping->address + mapping->size_bytes;
}

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->address + mapping->offset;
}

/*
 * Adds a mapping, which must be neither empty nor wrap. Those that it overlaps end at its start_ns,
 * even if they were added with a later time, and what sticks out of them lives on as new mappings.
 */
void address_space_map(struct address_space *space, struct mapping added);
/* Ends the live mappings whose reported_ns is `reported_by_ns` or less. */
void address_space_end(struct address_space *space, uint64_t reported_by_ns, uint64_t at_ns);
/* Gives an empty `child` the live mappings of `parent`, from `at_ns` on. */
void address_space_inherit(struct address_space *child, const struct address_space *parent,
                           uint64_t at_ns);
/* Drops the first `count` ended mappings. */
void address_space_forget(struct address_space *space, size_t count);

struct live_mappings address_space_live(const struct address_space *space);
/* Those that overlap [address, end_address). */
struct live_mappings address_space_overlap(const struct address_space *space, uint64_t address,
                                           uint64_t end_address);
/* The one that held `address` at that moment, or NULL. UINT64_MAX asks for the live one. */
const struct mapping *address_space_at(const struct address_space *space, uint64_t address,
                                       uint64_t at_ns);
