/*
 * Each model gives a thread's spans over all of its history. Only the edges from where the last
 * model left off, up to where this one is settled, are passed on.
 */
#include "spans/stitcher.h"

#include "spans/merger.h"
#include "spans/span_stack.h"

struct begins {
    VEC(struct span_edge); /* outermost first */
};

struct seam {
    uint64_t done_ns;
    size_t period; /* the first that has not ended by done_ns */
    bool is_in_period;
    struct begins passed; /* the spans that the sink has open */
    /* Of the current model. */
    uint64_t until_ns;
    bool has_joined;
    struct begins open;
};

struct stitcher {
    const struct periods *periods;
    struct span_sink sink;
    VEC(struct seam) seams; /* by thread */

    /* Of the thread whose edges are coming. */
    thread_id thread;
    struct seam *seam;
    size_t batch_count;
    struct span_edge batch[SPAN_BATCH_EDGES];
};

struct stitcher *stitcher_new(const struct periods *periods, struct span_sink sink)
{
    struct stitcher *stitcher = xcalloc(1, sizeof(*stitcher));
    stitcher->periods = periods;
    stitcher->sink = sink;
    return stitcher;
}

void stitcher_free(struct stitcher *stitcher)
{
    if (!stitcher)
        return;
    vec_foreach(seam, &stitcher->seams)
        vec_fini(&seam->passed);
    vec_fini(&stitcher->seams);
    free(stitcher);
}

static void flush(struct stitcher *stitcher)
{
    if (stitcher->batch_count)
        stitcher->sink.add(stitcher->sink.context, stitcher->thread, stitcher->batch,
                           stitcher->batch_count);
    stitcher->batch_count = 0;
}

/* A syscall goes with its model, so its start stands for it. */
static struct span_edge remembered(struct span_edge begin)
{
    if (begin.category == SPAN_SYSCALL)
        begin.value = begin.syscall->start_ns;
    return begin;
}

static void pass(struct stitcher *stitcher, struct span_edge edge)
{
    struct seam *seam = stitcher->seam;
    if (edge.kind == EDGE_BEGIN)
        *vec_add(&seam->passed) = remembered(edge);
    seam->passed.count -= edge.kind == EDGE_END;
    stitcher->batch[stitcher->batch_count++] = edge;
    if (stitcher->batch_count == ARRAY_SIZE(stitcher->batch))
        flush(stitcher);
}

static void end_down_to(struct stitcher *stitcher, size_t depth, uint64_t at_ns)
{
    const struct begins *passed = &stitcher->seam->passed;
    while (passed->count > depth)
        pass(stitcher, (struct span_edge){.time_ns = at_ns,
                                          .kind = EDGE_END,
                                          .category = vec_last(passed)->category});
}

static bool is_same_span(struct span_edge passed, struct span_edge begin)
{
    return passed.category == begin.category && passed.value == remembered(begin).value;
}

/* Makes the sink's open spans those of the model. */
static void match_model(struct stitcher *stitcher, uint64_t at_ns)
{
    const struct begins *passed = &stitcher->seam->passed, *open = &stitcher->seam->open;
    size_t depth = 0;
    while (depth < passed->count && depth < open->count &&
           is_same_span(passed->items[depth], open->items[depth]))
        depth++;
    end_down_to(stitcher, depth, at_ns);
    for (; depth < open->count; depth++) {
        struct span_edge begin = open->items[depth];
        begin.time_ns = at_ns;
        pass(stitcher, begin);
    }
}

/* Does what is due before an edge at that time. True if the edge is to be passed on. */
static bool reach(struct stitcher *stitcher, uint64_t at_ns, bool is_end)
{
    struct seam *seam = stitcher->seam;
    if (at_ns < seam->done_ns)
        return false;
    if (!seam->has_joined && seam->is_in_period)
        match_model(stitcher, seam->done_ns);
    seam->has_joined = true;
    for (; seam->period < stitcher->periods->count; seam->period++) {
        const struct window period = stitcher->periods->items[seam->period];
        if (!seam->is_in_period) {
            if (at_ns < period.start_ns + is_end || period.start_ns >= seam->until_ns)
                return false;
            match_model(stitcher, period.start_ns);
        }
        seam->is_in_period = at_ns < period.end_ns;
        if (seam->is_in_period)
            return true;
        end_down_to(stitcher, 0, period.end_ns);
    }
    return false;
}

static struct seam *turn_to(struct stitcher *stitcher, thread_id thread)
{
    if (thread != stitcher->thread)
        flush(stitcher);
    stitcher->thread = thread;
    return stitcher->seam = &stitcher->seams.items[thread];
}

static void add_edges(void *context, thread_id thread, const struct span_edge *edges, size_t count)
{
    struct stitcher *stitcher = context;
    struct seam *seam = turn_to(stitcher, thread);
    for (const struct span_edge *edge = edges;
         edge < edges + count && edge->time_ns < seam->until_ns; edge++) {
        if (reach(stitcher, edge->time_ns, edge->kind == EDGE_END))
            pass(stitcher, *edge);
        if (edge->kind == EDGE_BEGIN)
            *vec_add(&seam->open) = *edge;
        seam->open.count -= edge->kind == EDGE_END;
    }
}

static void set_frequency(void *context, thread_id thread, uint64_t time_ns, uint64_t mhz)
{
    const struct span_sink *sink = &((const struct stitcher *)context)->sink;
    if (sink->set_frequency)
        sink->set_frequency(sink->context, thread, time_ns, mhz);
}

static bool is_wanted(const struct stitcher *stitcher, const struct seam *seam,
                      const struct thread *thread)
{
    return thread->is_target && seam->until_ns > seam->done_ns &&
           (seam->passed.count || thread->end_ns >= seam->done_ns) &&
           seam->period < stitcher->periods->count &&
           stitcher->periods->items[seam->period].start_ns < seam->until_ns;
}

static struct span_sink begin_model(struct stitcher *stitcher, const struct model *model)
{
    while (stitcher->seams.count < model->threads.count)
        *vec_add(&stitcher->seams) = (struct seam){0};
    for (thread_id id = 0; id < model->threads.count; id++) {
        struct seam *seam = &stitcher->seams.items[id];
        seam->has_joined = false;
        seam->until_ns = model_is_last(model)
                             ? UINT64_MAX
                             : max_u64(model->threads.items[id].settled_ns, seam->done_ns);
    }
    return (struct span_sink){add_edges, stitcher, set_frequency};
}

static void end_model(struct stitcher *stitcher)
{
    for (thread_id id = 0; id < stitcher->seams.count; id++) {
        struct seam *seam = turn_to(stitcher, id);
        if (seam->until_ns > seam->done_ns)
            reach(stitcher, seam->until_ns, false);
        seam->done_ns = seam->until_ns;
        vec_fini(&seam->open);
        if (!seam->passed.count)
            vec_fini(&seam->passed);
    }
    flush(stitcher);
}

void stitcher_add_model(struct stitcher *stitcher, const struct span_inputs *inputs)
{
    const struct model *model = inputs->model;
    const struct span_sink sink = begin_model(stitcher, model);
    if (span_inputs_have_calls(inputs))
        spans_generate(inputs, &sink, &(struct call_counts){0});
    else
        for (thread_id id = 0; id < model->threads.count; id++)
            if (is_wanted(stitcher, &stitcher->seams.items[id], &model->threads.items[id]))
                span_merger_finish(span_merger_new(inputs, id, &sink));
    end_model(stitcher);
}
