/* The code of one process from one exec to the next, and what was mapped there a moment ago. */
#pragma once

#include "record/code/module_store.h"

/* How late a stack may arrive and still meet the code that it ran in. */
#define LATE_STACK_LIMIT_NS (2 * NS_PER_S)

struct code_region {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t mapped_ns;
    uint64_t replaced_ns;
    struct stored_module *module;
};

struct address_space {
    uint32_t pid;
    bool is_target;    /* its mappings go to the capture */
    bool is_stale;     /* news of it may have been lost since /proc was read */
    uint64_t start_ns; /* 0 if it was there before we looked */
    uint64_t end_ns;   /* UINT64_MAX while it lasts */
    uint64_t read_ns;  /* when /proc was last read; 0 if never */
    uint64_t reread_pause_ns;
    struct process_root *root;
    struct stored_module *jit;        /* for all of its anonymous code; NULL until there is some */
    VEC(struct code_region) regions;  /* sorted, without overlaps */
    VEC(struct code_region) replaced; /* oldest first */
    struct address_space *earlier;    /* with the same pid */
    struct address_space *next_ended;
};

/* An empty one. `root` is shared, and may be NULL. */
struct address_space *address_space_new(uint32_t pid, uint64_t start_ns, struct process_root *root);
void address_space_free(struct address_space *space, struct module_store *store);
void address_space_inherit(struct address_space *child, const struct address_space *parent,
                           struct module_store *store);

/* Gives the new region, until the next change; NULL if that was mapped already. */
const struct code_region *address_space_map(struct address_space *space, struct module_store *store,
                                            const struct code_mapping *mapping);
/* NULL if nothing is known to be there. */
const struct code_region *address_space_find(const struct address_space *space, uint64_t address,
                                             uint64_t time_ns);
