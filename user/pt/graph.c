#include "pt/graph.h"

/* Bounds the recursion through chains of jumps. */
#define VIA_LIMIT 8
/* Bounds the reading of data that is taken for code. */
#define NODE_MAX_BYTES 4096

void graph_fini(struct graph *graph)
{
    for (size_t i = 0; i < graph->regions.capacity; i++)
        for (struct region *region = (struct region *)(uintptr_t)graph->regions.slots[i].value;
             region; region = region->next_with_key)
            map_fini(&region->nodes);
    map_fini(&graph->regions);
    arena_fini(&graph->arena);
    memset(graph, 0, sizeof(*graph));
}

void graph_limit(struct graph *graph, size_t node_count)
{
    if (graph->node_count > node_count)
        graph_fini(graph);
}

static struct node *node_at(struct graph *graph, struct region *region, uint64_t ip)
{
    struct node *node = map_get_pointer(&region->nodes, ip);
    if (node)
        return node;
    const bool inside = ip - region->address < region->size_bytes;
    node = arena_alloc(&graph->arena, sizeof(*node));
    *node =
        (struct node){.kind = inside ? NODE_UNREAD : NODE_ELSEWHERE, .ip = ip, .region = region};
    map_set_pointer(&region->nodes, ip, node);
    graph->node_count++;
    return node;
}

static struct code_range range_of(const struct node *node, struct code_cache *cache)
{
    const struct region *region = node->region;
    return region->range.mapping
               ? code_cache_in(cache, region->process, region->range.mapping, node->ip)
               : region->range;
}

static struct pt_instruction read_at(const struct code_range *range, uint64_t ip,
                                     enum code_mode mode)
{
    const uint64_t offset = ip - range->address;
    if (offset >= range->code_bytes)
        return (struct pt_instruction){.flow = FLOW_MISSING};
    return instruction_read(range->code + offset, range->code_bytes - offset, ip, mode);
}

/*
 * Reads up to the first branch, or else to the instruction before the end of the function or of
 * the readable code. Where no function's bounds are known, `range` is one byte long.
 */
static struct pt_instruction read_block(struct node *node, const struct code_range *range)
{
    const enum code_mode mode = node->region->mode;
    struct pt_instruction last = read_at(range, node->ip, mode);
    node->last_ip = node->ip;
    while (last.flow == FLOW_NEXT && last.next_ip - node->ip < NODE_MAX_BYTES &&
           code_range_holds(range, last.next_ip)) {
        const struct pt_instruction next = read_at(range, last.next_ip, mode);
        if (next.flow <= FLOW_INVALID)
            break;
        node->last_ip = last.next_ip;
        last = next;
    }
    node->own_bytes = (uint32_t)(node->last_ip - node->ip);
    return last;
}

static void read_node(struct graph *graph, struct code_cache *cache, struct node *node, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): VIA_LIMIT bounds it. */
static void join_target(struct graph *graph, struct code_cache *cache, struct node *node, int depth)
{
    struct node *target = node->next[1];
    if (target->kind == NODE_UNREAD && depth < VIA_LIMIT)
        read_node(graph, cache, target, depth + 1);
    if (target->kind >= NODE_UNREAD || target->kind <= FLOW_NEXT)
        return;
    node->via = target;
    node->kind = target->kind;
    node->last_ip = target->last_ip;
    node->next[0] = target->next[0];
    node->next[1] = target->next[1];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_node(struct graph *graph, struct code_cache *cache, struct node *node, int depth)
{
    struct region *region = node->region;
    const struct code_range range = range_of(node, cache);
    const struct pt_instruction last = read_block(node, &range);
    node->function = range.function;
    node->flags = target_flags(&range, node->ip);
    node->kind = (uint8_t)last.flow;
    if (last.flow == FLOW_NEXT || last.flow == FLOW_JUMP) {
        const uint64_t to = last.flow == FLOW_JUMP ? last.target : last.next_ip;
        node->next[1] = node_at(graph, region, to);
        node->kind = code_range_holds(&range, to) ? FLOW_NEXT : FLOW_JUMP;
        if (node->kind == FLOW_NEXT)
            join_target(graph, cache, node, depth);
        return;
    }
    if (last.flow == FLOW_CALL || last.flow == FLOW_CONDITION)
        node->next[1] = node_at(graph, region, last.target);
    if (node->next[1] || last.flow == FLOW_INDIRECT_CALL || last.flow == FLOW_WRITE)
        node->next[0] = node_at(graph, region, last.next_ip);
    if (last.flow == FLOW_CONDITION && code_range_holds(&range, last.target) &&
        code_range_holds(&range, last.next_ip))
        node->kind = NODE_LOCAL_CONDITION;
}

static struct region region_around(const struct process *process, const struct code_range *range,
                                   enum code_mode mode)
{
    const struct mapping *mapping = range->mapping;
    if (mapping)
        return (struct region){process,          mapping->start_ns,   mapping->end_ns, mode,
                               mapping->address, mapping->size_bytes, .range = *range};
    return (struct region){NULL,           range->start_ns,   range->end_ns,  mode,
                           range->address, range->size_bytes, .range = *range};
}

static bool is_same_region(const struct region *a, const struct region *b)
{
    return a->range.mapping == b->range.mapping && a->mode == b->mode && a->address == b->address &&
           a->size_bytes == b->size_bytes && a->start_ns == b->start_ns && a->end_ns == b->end_ns;
}

static struct region *find_region(struct graph *graph, const struct region *wanted)
{
    const uint64_t key =
        hash_keyed(wanted->address) + wanted->start_ns + (uintptr_t)wanted->process;
    struct region *first = map_get_pointer(&graph->regions, key);
    for (struct region *region = first; region; region = region->next_with_key)
        if (is_same_region(region, wanted))
            return region;
    struct region *region = arena_alloc(&graph->arena, sizeof(*region));
    *region = *wanted;
    region->next_with_key = first;
    map_set_pointer(&graph->regions, key, region);
    return region;
}

struct node *graph_look_up(struct graph *graph, struct branch_log *log, uint64_t ip,
                           enum code_mode mode)
{
    const struct code_range range = branch_log_range(log, ip);
    if (!code_range_holds(&range, ip)) {
        graph->nowhere = (struct node){.kind = FLOW_MISSING, .ip = ip, .last_ip = ip};
        return &graph->nowhere;
    }
    const struct region wanted = region_around(log->process, &range, mode);
    struct node *node = node_at(graph, find_region(graph, &wanted), ip);
    if (node->kind == NODE_UNREAD)
        read_node(graph, log->cache, node, 0);
    return *graph_recent(graph, ip) = node;
}

struct node *graph_read(struct graph *graph, struct branch_log *log, struct node *node)
{
    if (node->kind == NODE_ELSEWHERE)
        return graph_find(graph, log, node->ip, node->region->mode);
    read_node(graph, log->cache, node, 0);
    return node;
}

static bool part_has_instruction(const struct node *node, struct code_cache *cache, uint64_t ip)
{
    if (ip - node->ip > node->own_bytes || node->ip == ip)
        return node->ip == ip;
    const struct code_range range = range_of(node, cache);
    uint64_t at = node->ip;
    while (at < ip)
        at = read_at(&range, at, node->region->mode).next_ip;
    return at == ip;
}

bool node_has_instruction(const struct node *node, struct code_cache *cache, uint64_t ip)
{
    while (node && !part_has_instruction(node, cache, ip))
        node = node->via;
    return node;
}
