#include "pt/graph_view.h"

/* These bound a node, in a circle of jumps or in data that is taken for code. */
#define NODE_MAX_JUMPS 8
#define NODE_MAX_INSTRUCTIONS 1024
#define PLACEMENT_LIMIT 32768
#define ANY_ADDRESS UINT64_MAX

static const struct node MISSING = {.kind = FLOW_MISSING};

void graph_view_fini(struct graph_view *view)
{
    arena_fini(&view->placements);
    map_fini(&view->by_address);
}

void graph_view_open(struct graph_view *view, struct graph_store *store)
{
    struct graph *graph = graph_acquire(store);
    if (view->placement_count &&
        (view->graph_number != graph_number(graph) || view->placement_count > PLACEMENT_LIMIT)) {
        graph_view_fini(view);
        memset(view, 0, sizeof(*view));
    }
    view->graph = graph;
    view->graph_number = graph_number(graph);
}

void graph_view_close(struct graph_view *view, struct graph_store *store)
{
    graph_release(store, view->graph);
    view->graph = NULL;
}

/* ---- Reading nodes ---- */

static struct code_range range_at(const struct placement *placement, const struct branch_log *log,
                                  uint64_t ip)
{
    const struct mapping *mapping = placement->range.mapping;
    return mapping ? code_cache_in(log->cache, placement->process, mapping, ip) : placement->range;
}

static struct pt_instruction read_at(const struct code_range *range, uint64_t ip,
                                     enum code_mode mode)
{
    const uint64_t offset = ip - range->address;
    if (offset >= range->code_bytes)
        return (struct pt_instruction){.flow = FLOW_MISSING};
    return instruction_read(range->code + offset, range->code_bytes - offset, ip, mode);
}

static uint64_t successor_of(struct pt_instruction instruction)
{
    return instruction.flow == FLOW_JUMP ? instruction.target : instruction.next_ip;
}

static bool is_placed_at(const struct placement *placement, uint64_t ip)
{
    return ip - placement->address < placement->size_bytes;
}

static uint8_t kind_of(struct pt_instruction last, const struct code_range *range)
{
    if (last.flow == FLOW_NEXT || last.flow == FLOW_JUMP)
        return code_range_holds(range, successor_of(last)) ? FLOW_NEXT : FLOW_JUMP;
    if (last.flow == FLOW_CONDITION && code_range_holds(range, last.target) &&
        code_range_holds(range, last.next_ip))
        return NODE_LOCAL_CONDITION;
    return (uint8_t)last.flow;
}

/*
 * Reads up to the first branch, or else to the instruction before the end of the function or of
 * the readable code. Where no function's bounds are known, the range is one byte long.
 */
static struct node read_node(const struct placement *placement, const struct branch_log *log,
                             uint64_t ip)
{
    const struct code_range range = range_at(placement, log, ip);
    struct pt_instruction last = read_at(&range, ip, placement->mode);
    uint64_t last_ip = ip;
    for (int count = 1, jumps = 0; last.flow == FLOW_NEXT || last.flow == FLOW_JUMP; count++) {
        const uint64_t next_ip = successor_of(last);
        jumps += last.flow == FLOW_JUMP;
        if (!code_range_holds(&range, next_ip) || !is_placed_at(placement, next_ip) ||
            jumps > NODE_MAX_JUMPS || count == NODE_MAX_INSTRUCTIONS)
            break;
        const struct pt_instruction next = read_at(&range, next_ip, placement->mode);
        if (next.flow <= FLOW_INVALID)
            break;
        last_ip = next_ip;
        last = next;
    }
    const uint8_t kind = kind_of(last, &range);
    return (struct node){
        .function = range.function,
        .offset = (uint32_t)(ip - placement->address),
        .last_offset = (int32_t)(last_ip - placement->address),
        .displacement = last.flow == FLOW_NEXT ? 0 : (int32_t)(last.target - last.next_ip),
        .last_bytes = (uint8_t)(last.next_ip - last_ip),
        .kind = kind,
        .local_outcomes = kind == NODE_LOCAL_CONDITION
                              ? 2
                              : kind == FLOW_CONDITION && code_range_holds(&range, last.next_ip),
        .flags = target_flags(&range, ip),
    };
}

static struct site site_in(struct graph_view *view, const struct branch_log *log,
                           const struct placement *placement, uint64_t ip)
{
    const struct node *node = region_find(placement->region, (uint32_t)(ip - placement->address));
    if (!node) {
        const struct node read = read_node(placement, log, ip);
        node = region_add(view->graph, placement->region, &read);
    }
    return (struct site){node, placement};
}

struct site site_link(struct graph_view *view, struct branch_log *log, struct site from,
                      bool is_taken)
{
    const uint64_t ip = site_next_ip(from, is_taken);
    if (!is_placed_at(from.placement, ip))
        return site_find(view, log, ip, from.placement->mode);
    const struct site to = site_in(view, log, from.placement, ip);
    atomic_store_explicit(&((struct node *)from.node)->next[is_taken], to.node,
                          memory_order_release);
    return to;
}

bool site_has_instruction(struct site site, const struct branch_log *log, uint64_t ip)
{
    uint64_t at = site_ip(site);
    if (at == ip || at == site_last_ip(site))
        return at == ip;
    const struct code_range range = range_at(site.placement, log, at);
    for (int count = 1; count < NODE_MAX_INSTRUCTIONS && at != ip && at != site_last_ip(site);
         count++)
        at = successor_of(read_at(&range, at, site.placement->mode));
    return at == ip;
}

/* ---- Placing regions ---- */

static struct region_key key_of(const struct code_range *range, const struct branch_log *log,
                                enum code_mode mode)
{
    const struct mapping *mapping = range->mapping;
    if (!mapping)
        return (struct region_key){range->code, range->function, .size_bytes = range->size_bytes,
                                   .address = range->address, .mode = mode};
    /* Narrower addresses wrap around, and nothing is a function's entry at address 0. */
    const bool is_movable = mode == MODE_64_BIT && mapping->address;
    return (struct region_key){.source = module_set_get(log->inputs->modules, mapping->module),
                               .offset = mapping->offset,
                               .size_bytes = mapping->size_bytes,
                               .address = is_movable ? ANY_ADDRESS : mapping->address,
                               .mode = mode};
}

static bool is_same_placement(const struct placement *a, const struct placement *b)
{
    return a->range.mapping == b->range.mapping && a->size_bytes == b->size_bytes &&
           a->start_ns == b->start_ns && a->end_ns == b->end_ns && a->mode == b->mode;
}

static const struct placement *place(struct graph_view *view, const struct branch_log *log,
                                     const struct code_range *range, uint64_t ip,
                                     enum code_mode mode)
{
    const struct mapping *mapping = range->mapping;
    const uint64_t address = mapping ? mapping->address : range->address;
    struct region_key key = key_of(range, log, mode);
    key.skipped_bytes = (ip - address) / REGION_MAX_BYTES * REGION_MAX_BYTES;
    const struct placement wanted = {
        .address = address + key.skipped_bytes,
        .process = mapping ? log->process : NULL,
        .start_ns = mapping ? mapping->start_ns : range->start_ns,
        .end_ns = mapping ? mapping->end_ns : range->end_ns,
        .mode = mode,
        .size_bytes = (uint32_t)min_u64(key.size_bytes - key.skipped_bytes, REGION_MAX_BYTES),
        .range = *range};
    struct placement *placement = map_get_pointer(&view->by_address, wanted.address);
    if (placement && is_same_placement(placement, &wanted))
        return placement;
    placement = arena_alloc(&view->placements, sizeof(*placement));
    *placement = wanted;
    placement->region = graph_region(view->graph, &key, wanted.size_bytes);
    map_set_pointer(&view->by_address, wanted.address, placement);
    view->placement_count++;
    return placement;
}

/* NULL where nothing is mapped. */
static const struct placement *find_placement(struct graph_view *view, struct branch_log *log,
                                              uint64_t ip, enum code_mode mode)
{
    for (size_t i = 0; i < RECENT_PLACEMENTS && view->latest[i]; i++)
        if (is_placed_at(view->latest[i], ip) && placement_applies(view->latest[i], log, mode))
            return view->latest[i];
    const struct code_range range = branch_log_range(log, ip);
    if (!code_range_holds(&range, ip))
        return NULL;
    const struct placement *placement = place(view, log, &range, ip, mode);
    /* The kernel has too many for a short list. */
    if (range.mapping) {
        memmove(view->latest + 1, view->latest, sizeof(view->latest) - sizeof(*view->latest));
        view->latest[0] = placement;
    }
    return placement;
}

struct site site_look_up(struct graph_view *view, struct branch_log *log, uint64_t ip,
                         enum code_mode mode)
{
    const struct placement *placement = find_placement(view, log, ip, mode);
    if (!placement) {
        view->nowhere = (struct placement){.address = ip, .end_ns = UINT64_MAX, .mode = mode};
        return (struct site){&MISSING, &view->nowhere};
    }
    const struct site site = site_in(view, log, placement, ip);
    *recent_target_for(view, ip) = (struct recent_target){ip, site};
    return site;
}
