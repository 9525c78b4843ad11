#include "output/html/flames.h"

#include "report/phrase.h"

#include <string.h>

/* Bounds memory. Entries come largest first, so only the smallest find a tree full. */
#define NODE_LIMIT 200000
/* Of a row of put_node, at most. */
#define NODE_BYTES 48
#define LEAST_GRAPH_BYTES 8192

/* What a tree is made of: one profile, or the slow and the typical paths of an endpoint. */
enum {
    MAIN_SIDE,
    TYPICAL_SIDE,
    SIDES
};

enum graph_kind {
    GRAPH_CPU,
    GRAPH_WAITING,
    GRAPH_IDLE,
    GRAPH_REQUESTS
};

struct flame_sums {
    uint64_t time_ns[SIDES];
    uint64_t inferred_ns; /* these two are of the main side */
    uint64_t count;
};

struct flame_node {
    const struct function *function; /* NULL for a thread or cause, which has a name */
    const char *name;
    enum html_frame_kind kind;
    uint32_t parent;
    uint32_t children_left_out;
    uint32_t id; /* among those written; 0 for the root and for one left out */
    struct flame_sums sums;
    struct flame_sums rest; /* of the callees that are left out */
};

struct flame_tree {
    VEC(struct flame_node) nodes; /* the root is first, and a parent precedes its children */
    struct map by_key;
    struct string_pool names;
    VEC(struct flame_node) path; /* scratch: an entry's frames, innermost first */
};

static void add_sums(struct flame_sums *into, struct flame_sums added)
{
    for (size_t side = 0; side < SIDES; side++)
        into->time_ns[side] += added.time_ns[side];
    into->inferred_ns += added.inferred_ns;
    into->count += added.count;
}

static void trace_path(struct flame_tree *tree, const struct profile_entry *entry, bool has_cause)
{
    tree->path.count = 0;
    for (const struct stack *frame = entry->kernel_stack; frame; frame = frame->caller)
        *vec_add(&tree->path) = (struct flame_node){.function = frame->function};
    for (const struct stack *frame = entry->stack; frame; frame = frame->caller)
        *vec_add(&tree->path) = (struct flame_node){.function = frame->function};
    if (has_cause)
        *vec_add(&tree->path) = (struct flame_node){.name = entry->cause, .kind = HTML_FRAME_CAUSE};
    struct phrase label = {0};
    if (entry->thread->task.name)
        phrase_label(&label, entry->thread->task, TITLE_COLUMNS);
    *vec_add(&tree->path) =
        (struct flame_node){.name = string_pool_add(&tree->names, label.text, strlen(label.text)),
                            .kind = HTML_FRAME_THREAD};
}

static void add_path(struct flame_tree *tree, struct flame_sums sums)
{
    uint32_t at = 0;
    add_sums(&tree->nodes.items[at].sums, sums);
    for (size_t i = tree->path.count; i--;) {
        struct flame_node frame = tree->path.items[i];
        const uint64_t key =
            hash_keyed(frame.function ? (uintptr_t)frame.function : (uintptr_t)frame.name) + at;
        if (!map_get(&tree->by_key, key)) {
            if (tree->nodes.count == NODE_LIMIT) {
                add_sums(&tree->nodes.items[at].rest, sums);
                return;
            }
            frame.parent = at;
            tree->nodes.items[at].children_left_out++;
            map_set(&tree->by_key, key, tree->nodes.count);
            *vec_add(&tree->nodes) = frame;
        }
        at = (uint32_t)map_get(&tree->by_key, key);
        add_sums(&tree->nodes.items[at].sums, sums);
    }
}

static void add_profile(struct flame_tree *tree, const struct profile *profile,
                        enum graph_kind kind, size_t side)
{
    vec_foreach(entry, &profile->entries) {
        const enum graph_kind home = entry->is_on_cpu ? GRAPH_CPU
                                     : entry->is_idle ? GRAPH_IDLE
                                                      : GRAPH_WAITING;
        if (kind != GRAPH_REQUESTS && kind != home)
            continue;
        struct flame_sums sums = {0};
        sums.time_ns[side] = entry->time_ns;
        sums.inferred_ns = side == MAIN_SIDE && entry->is_inferred ? entry->time_ns : 0;
        sums.count = kind == GRAPH_REQUESTS ? 0 : entry->count;
        trace_path(tree, entry, kind != GRAPH_CPU);
        add_path(tree, sums);
    }
}

struct ranked_node {
    double width; /* on the side where it is wider */
    uint32_t index;
};

/* A parent is at least as wide as its child, and so comes before it. */
static int compare_widest_first(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;
    return a->width > b->width ? -1 : a->width < b->width ? 1 : compare_u64(a->index, b->index);
}

static double width_of(const struct flame_sums *sums, const struct flame_sums *whole)
{
    double widest = 0;
    for (size_t side = 0; side < SIDES; side++) {
        const double width = (double)sums->time_ns[side] / (double)max_u64(whole->time_ns[side], 1);
        widest = width > widest ? width : widest;
    }
    return widest;
}

static void put_node(struct html_writer *writer, uint32_t parent, uint32_t frame,
                     struct flame_sums sums)
{
    HTML_PUT_ROW(writer, parent, frame, sums.time_ns[MAIN_SIDE], sums.time_ns[TYPICAL_SIDE],
                 sums.inferred_ns, sums.count);
}

static void put_nodes(struct html_writer *writer, struct flame_tree *tree, size_t limit_bytes)
{
    struct flame_node *nodes = tree->nodes.items;
    VEC(struct ranked_node) order = {0};
    for (uint32_t i = 1; i < tree->nodes.count; i++)
        *vec_add(&order) = (struct ranked_node){width_of(&nodes[i].sums, &nodes->sums), i};
    vec_sort(&order, compare_widest_first);

    uint32_t written = 0;
    size_t rest_rows = 1;
    json_open_array(writer->json, "nodes");
    put_node(writer, 0, 0, nodes->sums);
    vec_foreach(ranked, &order) {
        struct flame_node *node = &nodes[ranked->index], *parent = &nodes[node->parent];
        if (writer->size_bytes + rest_rows * NODE_BYTES >= limit_bytes) {
            add_sums(&parent->rest, node->sums);
            continue;
        }
        node->id = ++written;
        rest_rows += node->children_left_out > 0;
        rest_rows -= --parent->children_left_out == 0;
        put_node(writer, parent->id,
                 node->function ? html_function_frame(writer, node->function)
                                : html_named_frame(writer, node->kind, node->name),
                 node->sums);
        if (writer->size_bytes + rest_rows * NODE_BYTES >= limit_bytes)
            limit_bytes = 0;
    }
    vec_foreach(node, &tree->nodes)
        if ((node->id || node == nodes) && width_of(&node->rest, &nodes->sums) > 0)
            put_node(writer, node->id, html_named_frame(writer, HTML_FRAME_REST, PROFILE_OTHER),
                     node->rest);
    json_close_array(writer->json);
    vec_fini(&order);
}

/* It may take one in `share` of the room that is left. `endpoint` goes with GRAPH_REQUESTS. */
static void put_graph(struct html_writer *writer, enum graph_kind kind,
                      const struct report_endpoint *endpoint, size_t limit_bytes, size_t share)
{
    static const char *const kinds[] = {[GRAPH_CPU] = "cpu",
                                        [GRAPH_WAITING] = "waiting",
                                        [GRAPH_IDLE] = "idle",
                                        [GRAPH_REQUESTS] = "requests"};
    struct flame_tree tree = {0};
    *vec_add(&tree.nodes) = (struct flame_node){0};
    add_profile(&tree, endpoint ? &endpoint->slow_paths : &writer->report->profile, kind,
                MAIN_SIDE);
    if (endpoint)
        add_profile(&tree, &endpoint->typical_paths, kind, TYPICAL_SIDE);
    if (tree.nodes.count > 1) {
        json_open_object(writer->json, NULL);
        json_string(writer->json, "kind", kinds[kind]);
        if (endpoint) {
            html_put_text(writer, "endpoint", endpoint->name);
            html_put_number(writer, "slow_count", endpoint->slow_paths.request_count);
            html_put_number(writer, "typical_count", endpoint->typical_paths.request_count);
        }
        const size_t room_bytes = sub_or_zero(limit_bytes, writer->size_bytes) / share;
        put_nodes(writer, &tree, writer->size_bytes + max_u64(room_bytes, LEAST_GRAPH_BYTES));
        json_close_object(writer->json);
    }
    vec_fini(&tree.nodes);
    vec_fini(&tree.path);
    map_fini(&tree.by_key);
    string_pool_fini(&tree.names);
}

/* What a graph leaves of its share goes to the later ones, so the most wanted come last. */
void html_put_flames(struct html_writer *writer, size_t limit_bytes)
{
    const struct report *report = writer->report;
    json_open_array(writer->json, "flames");
    put_graph(writer, GRAPH_IDLE, NULL, limit_bytes, 16);
    for (size_t i = min_u64(report->endpoints.count, report->options.top); i--;)
        put_graph(writer, GRAPH_REQUESTS, &report->endpoints.items[i], limit_bytes,
                  i ? 4 * (i + 3) : 4);
    put_graph(writer, GRAPH_WAITING, NULL, limit_bytes, 3);
    put_graph(writer, GRAPH_CPU, NULL, limit_bytes, 1);
    json_close_array(writer->json);
}
