/* The slowest calls of each probed function, and where their time went. */
#include "analysis/context.h"

#include <assert.h>

struct probed_call {
    const struct thread *thread;
    struct window window;
    const struct loose_call *of_goroutine; /* or NULL */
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
    if (call->of_goroutine && window_ns(call->window))
        return goroutine_call_explain(analysis, call->thread, call->of_goroutine);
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

struct call_tally {
    struct report *report;
    struct map by_function;
    VEC(struct slowest_calls) slowest; /* as the report's probes */
};

static void count_call(struct call_tally *tally, const struct function *function,
                       struct probed_call call, bool is_paired)
{
    struct report *report = tally->report;
    if (!map_get(&tally->by_function, (uintptr_t)function)) {
        *vec_add(&report->probes) =
            (struct report_probe){.function = store_text(&report->store, function->name)};
        *vec_add(&tally->slowest) = (struct slowest_calls){0};
        map_set(&tally->by_function, (uintptr_t)function, tally->slowest.count);
    }
    const size_t index = map_get(&tally->by_function, (uintptr_t)function) - 1;
    assert(tally->slowest.items && index < tally->slowest.count);
    report->probes.items[index].unpaired_count += !is_paired;
    if (!is_paired)
        return;
    histogram_add(&report->probes.items[index].durations, window_ns(call.window));
    top_offer(&tally->slowest.items[index].calls, compare_calls, report->options.top, call);
}

void probed_calls_add(struct analysis *analysis)
{
    struct report *report = analysis->report;
    const struct model *model = analysis->index.model;
    struct call_tally tally = {.report = report};
    vec_foreach(thread, &analysis->index.covered) {
        vec_foreach(span, &thread->probes)
            if (thread->is_target && model_owns(model, span->end_ns))
                count_call(&tally, span->function,
                           (struct probed_call){thread, {span->start_ns, span->end_ns}, NULL},
                           is_whole(span));
        vec_foreach(call, &thread->loose_calls)
            if (thread->is_target && model_owns(model, call->window.end_ns))
                count_call(&tally, call->function, (struct probed_call){thread, call->window, call},
                           !call->flags);
    }
    for (size_t i = 0; i < tally.slowest.count; i++) {
        vec_keep_top(&tally.slowest.items[i].calls, compare_calls, report->options.top);
        vec_foreach(call, &tally.slowest.items[i].calls)
            *vec_add(&report->probes.items[i].slowest) = explain_call(analysis, call);
        vec_fini(&tally.slowest.items[i].calls);
    }
    vec_fini(&tally.slowest);
    map_fini(&tally.by_function);
}
