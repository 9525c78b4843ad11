/*
 * The control-flow graph of the code that a trace has reached, read once and kept from segment to
 * segment. What it answers does not depend on what it has kept. One per decoder.
 */
#pragma once

#include "pt/branch_log.h"
#include "pt/instruction.h"

/* How a node ends, beyond the values of enum flow_kind. */
enum node_kind {
    NODE_LOCAL_CONDITION = FLOW_RESUME + 1, /* both ways stay in the function */
    NODE_UNREAD,
    NODE_ELSEWHERE, /* stands for an address in another mapping, which has to be looked up */
};

/* Code that does not change: a mapping, or one version of a kernel function. In one mode. */
struct region {
    const struct process *process; /* NULL for the kernel's, which serves every process */
    uint64_t start_ns;
    uint64_t end_ns;
    enum code_mode mode;
    uint64_t address;
    uint64_t size_bytes;
    struct code_range range; /* any range within the region */
    struct map nodes;        /* by address */
    struct region *next_with_key;
};

/*
 * The instructions from `ip` up to a branch. A jump within the function is no branch: the node
 * then ends as the node `via`, at the jump's target, does.
 */
struct node {
    struct node *next[2]; /* the next instruction, and a direct branch's target */
    uint8_t
        kind; /* enum flow_kind or enum node_kind; FLOW_NEXT stays in the function, at next[1] */
    uint8_t flags;      /* of a branch to `ip` */
    uint32_t own_bytes; /* from `ip` to the last instruction before `via` or the branch */
    uint64_t ip;
    uint64_t last_ip;
    const struct function *function;
    struct region *region; /* NULL where nothing is mapped */
    const struct node *via;
};

#define RECENT_TARGETS 32768

/* Zero-initialised is empty. */
struct graph {
    struct node *recent[RECENT_TARGETS];
    struct map regions;
    struct arena arena;
    size_t node_count;
    struct node nowhere;
};

void graph_fini(struct graph *graph);
/* Starts afresh if the graph has more nodes than that. No node may be in use. */
void graph_limit(struct graph *graph, size_t node_count);

/* Internal to the functions below. */
struct node *graph_look_up(struct graph *graph, struct branch_log *log, uint64_t ip,
                           enum code_mode mode);
struct node *graph_read(struct graph *graph, struct branch_log *log, struct node *node);

static inline struct node **graph_recent(struct graph *graph, uint64_t ip)
{
    return &graph->recent[hash_u64(ip) % RECENT_TARGETS];
}

static inline bool region_applies(const struct region *region, const struct branch_log *log,
                                  enum code_mode mode)
{
    return (region->process == log->process || !region->process) && region->mode == mode &&
           region->start_ns <= log->now_ns && log->now_ns < region->end_ns;
}

/* The node at `ip`, in the log's process and time. If unmapped, it is valid until the next call. */
static inline struct node *graph_find(struct graph *graph, struct branch_log *log, uint64_t ip,
                                      enum code_mode mode)
{
    struct node *node = *graph_recent(graph, ip);
    if (LIKELY(node && node->ip == ip && region_applies(node->region, log, mode)))
        return node;
    return graph_look_up(graph, log, ip, mode);
}

/* Reads the node's code on first use. Before that, a node has only its address. */
static inline struct node *graph_enter(struct graph *graph, struct branch_log *log,
                                       struct node *node)
{
    return LIKELY(node->kind < NODE_UNREAD) ? node : graph_read(graph, log, node);
}

/* Whether one of the node's instructions begins at `ip`. */
bool node_has_instruction(const struct node *node, struct code_cache *cache, uint64_t ip);
