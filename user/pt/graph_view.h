/*
 * One decoder's view of the shared graph: it knows where the regions lie in the traced processes,
 * and reads the nodes that are missing. What it answers does not depend on what has been kept.
 */
#pragma once

#include "base/map.h"
#include "pt/branch_log.h"
#include "pt/graph.h"
#include "pt/instruction.h"

/* How a node ends, beyond the values of enum flow_kind. With FLOW_NEXT it stays in the function. */
enum node_kind {
    NODE_LOCAL_CONDITION = FLOW_RESUME + 1, /* both ways stay in the function */
};

/* A region at an address of a process, for a time. */
struct placement {
    uint64_t address;
    const struct process *process; /* NULL for the kernel's code, which serves every process */
    uint64_t start_ns;
    uint64_t end_ns;
    enum code_mode mode;
    uint32_t size_bytes;
    struct region *region;
    struct code_range range; /* any range within the mapping */
};

/* A node in a process. Where nothing is mapped, it is valid until the next look-up. */
struct site {
    const struct node *node;
    const struct placement *placement;
};

#define RECENT_TARGET_BITS 14
#define RECENT_PLACEMENTS 8

struct recent_target {
    uint64_t ip;
    struct site site;
};

/* Zero-initialised is empty. */
struct graph_view {
    struct graph *graph;
    uint64_t graph_number;
    struct arena placements;
    size_t placement_count;
    struct map by_address; /* the placement that was last made at each */
    const struct placement *latest[RECENT_PLACEMENTS];
    struct placement nowhere;
    struct recent_target recent[1 << RECENT_TARGET_BITS];
};

/* Sites are valid between these two. */
void graph_view_open(struct graph_view *view, struct graph_store *store);
void graph_view_close(struct graph_view *view, struct graph_store *store);
void graph_view_fini(struct graph_view *view);

static inline uint64_t site_ip(struct site site)
{
    return site.placement->address + site.node->offset;
}

static inline uint64_t site_last_ip(struct site site)
{
    return site.placement->address + (uint64_t)site.node->last_offset;
}

/* The address after the last instruction, or that of its target. */
static inline uint64_t site_next_ip(struct site site, bool is_taken)
{
    const uint64_t after = site_last_ip(site) + site.node->last_bytes;
    const uint64_t target = after + (uint64_t)site.node->displacement;
    return !is_taken ? after : site.placement->mode == MODE_64_BIT ? target : (uint32_t)target;
}

static inline bool placement_applies(const struct placement *placement,
                                     const struct branch_log *log, enum code_mode mode)
{
    return (placement->process == log->process) | !placement->process && placement->mode == mode &&
           placement->start_ns <= log->now_ns && log->now_ns < placement->end_ns;
}

/* Internal to the functions below. */
struct site site_look_up(struct graph_view *view, struct branch_log *log, uint64_t ip,
                         enum code_mode mode);
struct site site_link(struct graph_view *view, struct branch_log *log, struct site from,
                      bool is_taken);

static inline struct recent_target *recent_target_for(struct graph_view *view, uint64_t ip)
{
    return &view->recent[ip * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_TARGET_BITS)];
}

/* At `ip`, in the log's process and time. */
static ALWAYS_INLINE struct site site_find(struct graph_view *view, struct branch_log *log,
                                           uint64_t ip, enum code_mode mode)
{
    const struct recent_target *recent = recent_target_for(view, ip);
    if (LIKELY(recent->ip == ip && ip && placement_applies(recent->site.placement, log, mode)))
        return recent->site;
    return site_look_up(view, log, ip, mode);
}

/* At site_next_ip. */
static ALWAYS_INLINE struct site site_next(struct graph_view *view, struct branch_log *log,
                                           struct site from, bool is_taken)
{
    const struct node *next = from.node->next[is_taken];
    return LIKELY(next) ? (struct site){next, from.placement}
                        : site_link(view, log, from, is_taken);
}

/* Whether one of the node's instructions begins at `ip`. */
bool site_has_instruction(struct site site, const struct branch_log *log, uint64_t ip);
