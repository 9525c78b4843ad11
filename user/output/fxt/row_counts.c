#include "output/fxt/row_counts.h"

#include "output/fxt/draw_spans.h"
#include "output/fxt/paths.h"

/* A return takes one bit of PT at least, and a byte holds fewer than this. */
#define CALLS_PER_PT_BYTE 8
#define MAX_BUCKETS 200000
/* Its slice, the instant on its culprit, and the flow between them. */
#define ROWS_PER_STALL 3
/* The idle task and an unknown one have no intervals, but get a state at each switch. */
#define ROWS_PER_IDLE_SLICE 3
/* The inside of a finding is kept so many times further from its edges than its surroundings. */
#define INSIDE_WEIGHT 8
/* One such part of the limit is left for the slices and states that each period draws again. */
#define RESERVE_PARTS 16

static uint64_t depth_of(const struct stack *stack)
{
    return stack ? stack->depth : 0;
}

uint64_t rows_at_most(const struct span_inputs *inputs, uint64_t min_stall_ns)
{
    if (inputs->branches && inputs->branches->replay)
        return UINT64_MAX;
    const struct model *model = inputs->model;
    uint64_t rows = model->gaps.count;
    for (size_t i = 0; inputs->pt && i < inputs->pt->pieces.count; i++)
        rows += CALLS_PER_PT_BYTE * inputs->pt->pieces.items[i].size_bytes;
    vec_foreach(cpu, &model->cpus)
        rows += ROWS_PER_IDLE_SLICE * cpu->slices.count;
    vec_foreach(thread, &model->threads) {
        rows += thread->intervals.count;
        if (!thread->is_target)
            continue;
        const uint64_t stalls =
            min_u64(thread->intervals.count + thread->faults.count,
                    (thread->end_ns - thread->start_ns) / max_u64(min_stall_ns, 1));
        rows += thread->syscalls.count + thread->probes.count + thread->loose_calls.count +
                ROWS_PER_STALL * stalls;
        vec_foreach(sample, &thread->samples)
            rows += 1 + depth_of(sample->user) + depth_of(sample->kernel);
    }
    return rows;
}

void row_counts_init(struct row_counts *rows, struct window shown, uint64_t min_call_ns)
{
    /* A round length gives periods whose times are short to type. */
    *rows = (struct row_counts){.shown = shown, .bucket_ns = NS_PER_US, .min_call_ns = min_call_ns};
    while (window_ns(shown) / rows->bucket_ns >= MAX_BUCKETS)
        rows->bucket_ns *= 10;
    while (rows->buckets.count <= sub_or_zero(window_ns(shown), 1) / rows->bucket_ns)
        *vec_add(&rows->buckets) = 0;
}

void row_counts_fini(struct row_counts *rows)
{
    vec_fini(&rows->buckets);
    vec_foreach(open, &rows->threads)
        vec_fini(open);
    vec_fini(&rows->threads);
}

static size_t bucket_at(const struct row_counts *rows, uint64_t at_ns)
{
    return min_u64(sub_or_zero(at_ns, rows->shown.start_ns) / rows->bucket_ns,
                   rows->buckets.count - 1);
}

static uint64_t bucket_start_ns(const struct row_counts *rows, size_t bucket)
{
    return min_u64(rows->shown.start_ns + bucket * rows->bucket_ns, rows->shown.end_ns);
}

static void add_rows(struct row_counts *rows, uint64_t at_ns, uint64_t count)
{
    /* Times come in order, so most need no division. */
    if (at_ns - rows->last_start_ns >= rows->bucket_ns || !rows->last) {
        if (at_ns < rows->shown.start_ns || at_ns > rows->shown.end_ns)
            return;
        const size_t bucket = bucket_at(rows, at_ns);
        rows->last = &rows->buckets.items[bucket];
        rows->last_start_ns = bucket_start_ns(rows, bucket);
    }
    *rows->last += count;
}

void row_counts_add_model(struct row_counts *rows, const struct model *model)
{
    rows->cpu_count = max_u64(rows->cpu_count, model->cpus.count);
    vec_foreach(cpu, &model->cpus)
        vec_foreach(slice, &cpu->slices)
            if (model_owns(model, slice->start_ns))
                add_rows(rows, slice->start_ns,
                         slice->thread == THREAD_IDLE_TASK || slice->thread == THREAD_NONE
                             ? ROWS_PER_IDLE_SLICE
                             : 1);
    vec_foreach(thread, &model->threads)
        vec_foreach(interval, &thread->intervals)
            add_rows(rows, interval->start_ns, model_owns(model, interval->start_ns));
    vec_foreach(thread, &model->threads)
        vec_foreach(call, &thread->loose_calls)
            add_rows(rows, call->window.start_ns,
                     window_ns(call->window) && model_owns(model, call->window.end_ns));
    vec_foreach(gap, &model->gaps)
        add_rows(rows, gap->start_ns, model_is_last(model));
}

void row_counts_add_stall(struct row_counts *rows, struct window stall)
{
    add_rows(rows, stall.start_ns, ROWS_PER_STALL);
}

void row_counts_add_paths(struct row_counts *rows, const struct report *report, uint64_t limit_rows)
{
    struct shown_paths paths = paths_choose(report, rows->shown, limit_rows);
    rows->path_rows = paths.rows;
    vec_fini(&paths);
}

static void add_edge_unless_short(struct row_counts *rows, struct uncounted *open,
                                  const struct span_edge *edge)
{
    if (edge->kind == EDGE_BEGIN) {
        *vec_add(open) = *edge;
        return;
    }
    const bool is_mark = edge->kind == EDGE_MARK;
    if (is_mark || span_is_drawn(vec_last(open), edge->time_ns, rows->min_call_ns))
        for (; open->counted < open->count; open->counted++)
            add_rows(rows, open->items[open->counted].time_ns, 1);
    add_rows(rows, edge->time_ns, is_mark);
    open->count -= !is_mark;
    open->counted = min_u64(open->counted, open->count);
}

/* Takes the first edge, and those after it in the same bucket. Says how many. */
static size_t add_edges_of_bucket(struct row_counts *rows, const struct span_edge *edges,
                                  size_t count)
{
    add_rows(rows, edges->time_ns, edges->kind != EDGE_END);
    if (!rows->last)
        return 1;
    size_t ends = 0, i = 1;
    for (; i < count && edges[i].time_ns - rows->last_start_ns < rows->bucket_ns; i++)
        ends += edges[i].kind == EDGE_END;
    *rows->last += i - 1 - ends;
    return i;
}

static void add_edges(void *context, thread_id thread, const struct span_edge *edges, size_t count)
{
    struct row_counts *rows = context;
    if (!rows->min_call_ns) {
        for (size_t i = 0; i < count;)
            i += add_edges_of_bucket(rows, edges + i, count - i);
        return;
    }
    while (rows->threads.count <= thread)
        *vec_add(&rows->threads) = (struct uncounted){0};
    for (size_t i = 0; i < count; i++)
        add_edge_unless_short(rows, &rows->threads.items[thread], &edges[i]);
}

struct span_sink row_counts_span_sink(struct row_counts *rows)
{
    return (struct span_sink){.add = add_edges, .context = rows};
}

uint64_t row_counts_total(const struct row_counts *rows)
{
    uint64_t total = rows->path_rows;
    vec_foreach(count, &rows->buckets)
        total += *count;
    return total;
}

/* ---- Choosing. Buckets are kept in the order of their distance from the edges of findings. ----
 */

struct ranked_bucket {
    uint32_t distance;
    uint32_t finding; /* the nearest; the more important have lower numbers */
    uint32_t bucket;
    bool is_kept;
};

struct choice {
    const struct row_counts *rows;
    VEC(struct ranked_bucket) candidates;
    uint32_t findings;
};

static uint64_t rows_for_periods(const struct row_counts *rows, uint64_t limit_rows)
{
    return limit_rows - limit_rows / RESERVE_PARTS - rows->path_rows;
}

static void add_window(struct choice *choice, struct window window)
{
    const struct row_counts *rows = choice->rows;
    if (window.end_ns < rows->shown.start_ns || window.start_ns > rows->shown.end_ns)
        return;
    const size_t first = bucket_at(rows, window.start_ns), last = bucket_at(rows, window.end_ns);
    vec_foreach(each, &choice->candidates) {
        const size_t at = each->bucket;
        const uint64_t distance = at < first  ? (first - at) * INSIDE_WEIGHT
                                  : at > last ? (at - last) * INSIDE_WEIGHT
                                              : min_u64(at - first, last - at);
        if (distance < each->distance)
            *each =
                (struct ranked_bucket){(uint32_t)distance, choice->findings, each->bucket, false};
    }
    choice->findings++;
}

static void add_group(struct choice *choice, const struct finding_groups *groups, size_t rank)
{
    if (rank < groups->count && groups->items[rank].longest)
        add_window(choice, groups->items[rank].longest->window);
}

static void add_findings(struct choice *choice, const struct report *report)
{
    enum {
        MAX_FINDINGS = 500
    };
    if (report->verdict.finding)
        add_window(choice, report->verdict.finding->window);
    for (size_t i = 0; i < min_u64(report->triggers.count, MAX_FINDINGS); i++)
        add_window(choice, report->triggers.items[i].timed->window);
    for (size_t rank = 0; rank < min_u64(report->options.top, MAX_FINDINGS); rank++) {
        vec_foreach(endpoint, &report->endpoints)
            if (rank < endpoint->slowest.count && choice->findings < MAX_FINDINGS) {
                add_window(choice, endpoint->slowest.items[rank]->window);
                add_group(choice, &endpoint->groups, rank);
            }
        if (rank < report->stalls.count)
            add_window(choice, report->stalls.items[rank]->window);
        add_group(choice, &report->stall_groups, rank);
        add_group(choice, &report->runs, rank);
        add_group(choice, &report->unusual_waits, rank);
        vec_foreach(probe, &report->probes)
            if (rank < probe->slowest.count && choice->findings < MAX_FINDINGS)
                add_window(choice, probe->slowest.items[rank]->window);
    }
}

static int compare_distances(const void *left, const void *right)
{
    const struct ranked_bucket *a = left, *b = right;
    if (a->distance != b->distance)
        return compare_u64(a->distance, b->distance);
    return a->finding != b->finding ? compare_u64(a->finding, b->finding)
                                    : compare_u64(a->bucket, b->bucket);
}

static int compare_buckets(const void *left, const void *right)
{
    const struct ranked_bucket *a = left, *b = right;
    return compare_u64(a->bucket, b->bucket);
}

/* A period also takes a note, and a switch on each CPU at either end. */
static void keep_nearest(struct choice *choice, uint64_t rows_left)
{
    const struct row_counts *rows = choice->rows;
    const uint64_t period_rows = 1 + 2 * rows->cpu_count * ROWS_PER_IDLE_SLICE;
    bool *has_kept_neighbour = xcalloc(rows->buckets.count + 1, sizeof(*has_kept_neighbour));
    vec_sort(&choice->candidates, compare_distances);
    vec_foreach(each, &choice->candidates) {
        const uint64_t count = rows->buckets.items[each->bucket] +
                               (has_kept_neighbour[each->bucket] ? 0 : period_rows);
        if (count > rows_left)
            break;
        rows_left -= count;
        each->is_kept = true;
        has_kept_neighbour[sub_or_zero(each->bucket, 1)] = true;
        has_kept_neighbour[each->bucket + 1] = true;
    }
    free(has_kept_neighbour);
}

struct periods row_counts_choose(const struct row_counts *rows, const struct report *report,
                                 uint64_t limit_rows)
{
    struct choice choice = {.rows = rows};
    for (uint32_t bucket = 0; bucket < rows->buckets.count; bucket++)
        *vec_add(&choice.candidates) =
            (struct ranked_bucket){.distance = UINT32_MAX, .bucket = bucket};
    add_findings(&choice, report);
    keep_nearest(&choice, rows_for_periods(rows, limit_rows));
    vec_sort(&choice.candidates, compare_buckets);

    struct periods kept = {0};
    vec_foreach(each, &choice.candidates) {
        if (!each->is_kept)
            continue;
        if (!kept.count || !each[-1].is_kept)
            vec_add(&kept)->start_ns = bucket_start_ns(rows, each->bucket);
        vec_last(&kept)->end_ns = bucket_start_ns(rows, each->bucket + 1);
    }
    vec_fini(&choice.candidates);
    return kept;
}

struct window row_counts_period_from(const struct row_counts *rows, uint64_t start_ns,
                                     uint64_t limit_rows)
{
    size_t end = bucket_at(rows, start_ns);
    uint64_t total = rows->buckets.items[end++];
    while (end < rows->buckets.count &&
           (total += rows->buckets.items[end]) <= rows_for_periods(rows, limit_rows))
        end++;
    return (struct window){start_ns, bucket_start_ns(rows, end)};
}
