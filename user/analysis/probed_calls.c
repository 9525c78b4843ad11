/* The slowest calls of each probed function, and where their time went. */
#include "analysis/context.h"

#include <assert.h>

struct probed_call {
    const struct thread *thread;
    struct window window;
};

struct slowest_calls {
    VEC(struct probed_call) calls;
};

static bool is_whole(const struct probe_span *span)
{
    return !span->flags || span->flags == (PROBE_UNFINISHED | PROBE_LANDED);
}

static int compare_calls(const void *left, const void *right)
{
    const struct probed_call *a = left, *b = right;
    return rank_compare((struct rank){window_ns(a->window), a->window.start_ns, a->thread->tid},
                        (struct rank){window_ns(b->window), b->window.start_ns, b->thread->tid});
}

static const struct finding *explain_call(struct analysis *analysis, const struct probed_call *call)
{
    struct explainer *explainer = &analysis->explainer;
    struct finding *finding = explain_begin(
        explainer, call->thread, call->window,
        (struct attribute_options){EFFORT_FULL, .is_work = true}, LIST_ALL_BUT_TRACER);
    struct phrase times = {0};
    phrase_state_times(&times, finding->times);
    finding->remark = explainer_keep(explainer, times.text);
    explain_parts(explainer, 0, "of that");
    return analysis_keep_finding(analysis);
}

void probed_calls_add(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct map by_function = {0};
    VEC(struct slowest_calls) slowest = {0};
    vec_foreach(thread, &analysis->index.covered)
        vec_foreach(span, &thread->probes) {
            if (!is_whole(span) || !thread->is_target ||
                !model_owns(analysis->index.model, span->end_ns))
                continue;
            if (!map_get(&by_function, (uintptr_t)span->function)) {
                *vec_add(&report->probes) = (struct report_probe){
                    .function = store_text(&report->store, span->function->name)};
                *vec_add(&slowest) = (struct slowest_calls){0};
                map_set(&by_function, (uintptr_t)span->function, slowest.count);
            }
            const size_t index = map_get(&by_function, (uintptr_t)span->function) - 1;
            assert(slowest.items && index < slowest.count);
            const struct probed_call call = {thread, {span->start_ns, span->end_ns}};
            histogram_add(&report->probes.items[index].durations, window_ns(call.window));
            top_offer(&slowest.items[index].calls, compare_calls, report->options.top, call);
        }
    for (size_t i = 0; i < slowest.count; i++) {
        vec_keep_top(&slowest.items[i].calls, compare_calls, report->options.top);
        vec_foreach(call, &slowest.items[i].calls)
            *vec_add(&report->probes.items[i].slowest) = explain_call(analysis, call);
        vec_fini(&slowest.items[i].calls);
    }
    vec_fini(&slowest);
    map_fini(&by_function);
}
