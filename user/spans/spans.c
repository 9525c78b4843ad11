#include "spans/spans.h"

#include "calls/call_buffer.h"
#include "calls/call_builder.h"
#include "spans/merger.h"

struct thread_stages {
    /* These two are used for several threads at once. */
    struct call_builder *builder; /* NULL until the thread has a branch */
    uint64_t calls;

    struct span_merger *merger; /* NULL until the thread has a step */
    struct call_buffer buffer;
};

struct generator {
    const struct span_inputs *inputs;
    const struct span_sink *sink;
    struct thread_stages *threads;
    size_t budget_edges;
    struct buffer steps;
};

static void build_calls(void *context, thread_id thread, const struct branch *branches,
                        size_t count, struct buffer *steps)
{
    const struct generator *generator = context;
    struct thread_stages *stages = &generator->threads[thread];
    if (!generator->sink) {
        uint64_t calls = 0;
        for (size_t i = 0; i < count; i++)
            calls += branches[i].kind == BRANCH_CALL;
        stages->calls += calls;
        return;
    }
    if (!stages->builder)
        stages->builder = call_builder_new(generator->inputs->model, thread);
    stages->calls += call_builder_add(stages->builder, branches, count, steps);
}

static void release_calls(void *context, thread_id thread, struct buffer *steps)
{
    const struct generator *generator = context;
    if (generator->threads[thread].builder)
        call_builder_release(generator->threads[thread].builder, steps);
}

static void start_merging(struct generator *generator, thread_id thread)
{
    const struct span_inputs *inputs = generator->inputs;
    struct thread_stages *stages = &generator->threads[thread];
    if (stages->merger)
        return;
    stages->merger = span_merger_new(inputs, thread, generator->sink);
    stages->buffer = (struct call_buffer){
        span_merger_call_sink(stages->merger),
        {inputs->model, &inputs->model->threads.items[thread], inputs->functions},
        .budget_edges = &generator->budget_edges};
}

static void merge_calls(void *context, thread_id thread, const struct buffer *steps)
{
    struct generator *generator = context;
    if (!steps->count)
        return;
    start_merging(generator, thread);
    call_buffer_add(&generator->threads[thread].buffer, steps);
}

static void add_branches(void *context, thread_id thread, const struct branch *branches,
                         size_t count)
{
    struct generator *generator = context;
    generator->steps.count = 0;
    build_calls(generator, thread, branches, count, &generator->steps);
    merge_calls(generator, thread, &generator->steps);
}

static void finish_thread(struct generator *generator, thread_id thread)
{
    const struct model *model = generator->inputs->model;
    struct thread_stages *stages = &generator->threads[thread];
    if (!stages->builder && !model->threads.items[thread].is_target)
        return;
    start_merging(generator, thread);
    if (stages->builder) {
        /* PT ran up to the trigger, so a thread stays in its last calls until then. */
        vec_foreach(trigger, &model->triggers)
            add_branches(generator, thread,
                         &(struct branch){.time_ns = trigger->time_ns, .kind = BRANCH_TIME}, 1);
        generator->steps.count = 0;
        call_builder_finish(stages->builder, &generator->steps);
        merge_calls(generator, thread, &generator->steps);
    }
    call_buffer_fini(&stages->buffer);
    span_merger_finish(stages->merger);
}

void spans_generate(const struct span_inputs *inputs, const struct span_sink *sink,
                    struct call_counts *counts)
{
    const struct model *model = inputs->model;
    struct generator generator = {.inputs = inputs,
                                  .sink = sink,
                                  .threads =
                                      xcalloc(model->threads.count, sizeof(struct thread_stages)),
                                  .budget_edges = HELD_EDGES_BUDGET};
    struct pt_counts decoded = {0};
    if (inputs->pt && inputs->pt->pieces.count) {
        const struct pt_inputs pt_inputs = {inputs->pt,       model,
                                            inputs->modules,  inputs->notifier,
                                            inputs->progress, inputs->pt_options};
        decoded = pt_decode_staged(
            &pt_inputs, &(struct staged_sink){build_calls, release_calls, merge_calls, &generator});
    } else if (inputs->branches && inputs->branches->replay) {
        inputs->branches->replay(inputs->branches->context, model,
                                 &(struct branch_sink){add_branches, &generator});
        decoded.breaks = inputs->branches->breaks;
        decoded.losses = inputs->branches->losses;
    }
    uint64_t calls = 0;
    for (thread_id thread = 0; thread < model->threads.count; thread++) {
        calls += generator.threads[thread].calls;
        if (sink)
            finish_thread(&generator, thread);
    }
    *counts = (struct call_counts){.calls = calls,
                                   .pt_bytes = decoded.bytes,
                                   .decode_errors = decoded.breaks,
                                   .pt_gaps = decoded.losses,
                                   .pt_skipped_bytes = decoded.skipped_bytes};
    vec_fini(&generator.steps);
    free(generator.threads);
}
