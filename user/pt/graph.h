/*
 * The control-flow graph of the code that a trace has reached. It is keyed by the code's content
 * and holds no addresses, so it serves every mapping of a file, in every process. All decoding
 * threads share it: they read without a lock, as nodes are only ever added and linked.
 */
#pragma once

#include "trace/function.h"

#include <stdatomic.h>

#define REGION_MAX_BYTES (64 * MIB)

/* Code that does not change, in one mode: part of a file, or one version of a kernel function. */
struct region_key {
    const void *source; /* the module, or the kernel function's bytes */
    const struct function *function;
    uint64_t offset; /* this and the next are the mapping's */
    uint64_t size_bytes;
    uint64_t skipped_bytes; /* of a mapping that takes several regions */
    uint64_t address;       /* where the code has to be, if that matters */
    uint64_t mode;
};

/* The instructions from `offset` up to a branch. A jump within the function is no branch. */
struct node {
    /* After the last instruction, and at its target. NULL until taken, or if outside the region. */
    const struct node *_Atomic next[2];
    uint8_t local_outcomes; /* of a condition, from "not taken" on, that stay in the function */
    uint8_t kind;           /* enum flow_kind or enum node_kind */
    uint8_t flags;          /* of a branch to `offset` */
    uint8_t last_bytes;
    uint32_t offset;      /* in the region */
    int32_t last_offset;  /* of the last instruction */
    int32_t displacement; /* from its end to its target */
    const struct function *function;
    const struct node *sibling;
};

struct region;
struct graph;
/* Holds the current graph, and starts another when that has grown too large. */
struct graph_store;

struct graph_store *graph_store_new(size_t limit_bytes);
void graph_store_free(struct graph_store *store);

/* Regions and nodes are valid until the graph is released. */
struct graph *graph_acquire(struct graph_store *store);
void graph_release(struct graph_store *store, struct graph *graph);
/* No two graphs of a store have the same, and none has 0. */
uint64_t graph_number(const struct graph *graph);
size_t graph_size_bytes(struct graph *graph);

struct region *graph_region(struct graph *graph, const struct region_key *key, uint64_t size_bytes);
/* NULL if it has not been added. */
const struct node *region_find(const struct region *region, uint32_t offset);
/* Copies the node, unless another thread has just added the same. */
const struct node *region_add(struct graph *graph, struct region *region, const struct node *node);
