#include "spans/spans.h"

#include "calls/call_builder.h"
#include "spans/merger.h"

struct generator {
    const struct span_inputs *inputs;
    const struct span_sink *sink;
    struct call_builder **builders; /* by thread; NULL until it has a branch */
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
    struct call_builder **builder = &generator->builders[thread];
    if (!*builder)
        *builder =
            call_builder_new(generator->inputs, thread, generator->sink, &generator->budget_edges);
    generator->calls += call_builder_add(*builder, branches, count);
}

static void finish_thread(struct generator *generator, thread_id thread)
{
    struct call_builder *builder = generator->builders[thread];
    if (builder) {
        /* PT ran up to a trigger, so a thread that left no more of it was where it had stopped. */
        vec_foreach(trigger, &generator->inputs->model->triggers)
            call_builder_add(builder,
                             &(struct branch){.time_ns = trigger->time_ns, .kind = BRANCH_TIME}, 1);
        call_builder_finish(builder);
    } else if (generator->inputs->model->threads.items[thread].is_target) {
        weaver_finish(weaver_new(generator->inputs, thread, generator->sink));
    }
}

void spans_generate(const struct span_inputs *inputs, const struct span_sink *sink,
                    struct call_counts *counts)
{
    const struct model *model = inputs->model;
    struct generator generator = {.inputs = inputs,
                                  .sink = sink,
                                  .builders =
                                      xcalloc(model->threads.count, sizeof(struct call_builder *)),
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
    free(generator.builders);
}
