#include "spans/spans.h"

#include "calls/call_builder.h"
#include "spans/merger.h"

/* Both are NULL until the thread has a branch. */
struct thread_stages {
    struct call_builder *builder;
    struct span_merger *merger;
};

struct generator {
    const struct span_inputs *inputs;
    const struct span_sink *sink;
    struct thread_stages *threads;
    size_t budget_edges;
    uint64_t calls;
};

static void add_branches(void *context, thread_id thread, const struct branch *branches,
                         size_t count)
{
    struct generator *generator = context;
    if (!generator->sink) {
        for (size_t i = 0; i < count; i++)
            generator->calls += branches[i].kind == BRANCH_CALL;
        return;
    }
    const struct span_inputs *inputs = generator->inputs;
    struct thread_stages *stages = &generator->threads[thread];
    if (!stages->builder) {
        stages->merger = span_merger_new(inputs, thread, generator->sink);
        stages->builder =
            call_builder_new(inputs->model, inputs->functions, thread,
                             span_merger_call_sink(stages->merger), &generator->budget_edges);
    }
    generator->calls += call_builder_add(stages->builder, branches, count);
}

static void finish_thread(struct generator *generator, thread_id thread)
{
    struct call_builder *builder = generator->threads[thread].builder;
    if (builder) {
        /* PT ran up to the trigger, so a thread stays in its last calls until then. */
        vec_foreach(trigger, &generator->inputs->model->triggers)
            call_builder_add(builder,
                             &(struct branch){.time_ns = trigger->time_ns, .kind = BRANCH_TIME}, 1);
        call_builder_finish(builder);
        span_merger_finish(generator->threads[thread].merger);
    } else if (generator->inputs->model->threads.items[thread].is_target) {
        span_merger_finish(span_merger_new(generator->inputs, thread, generator->sink));
    }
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
    const struct branch_sink branch_sink = {add_branches, &generator};
    struct pt_counts decoded = {0};
    if (inputs->pt && inputs->pt->pieces.count) {
        const struct pt_inputs pt_inputs = {inputs->pt,       model,
                                            inputs->modules,  inputs->notifier,
                                            inputs->progress, inputs->pt_options};
        decoded = pt_decode(&pt_inputs, &branch_sink);
    } else if (inputs->branches && inputs->branches->replay) {
        inputs->branches->replay(inputs->branches->context, model, &branch_sink);
        decoded.breaks = inputs->branches->breaks;
        decoded.losses = inputs->branches->losses;
    }
    for (thread_id thread = 0; sink && thread < model->threads.count; thread++)
        finish_thread(&generator, thread);
    *counts = (struct call_counts){.calls = generator.calls,
                                   .pt_bytes = decoded.bytes,
                                   .decode_errors = decoded.breaks,
                                   .pt_gaps = decoded.losses,
                                   .pt_skipped_bytes = decoded.skipped_bytes};
    free(generator.threads);
}
