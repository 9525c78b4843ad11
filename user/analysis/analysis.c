#include "analysis/analysis.h"

#include "analysis/context.h"
#include "analysis/index/pt_plan.h"
#include "pt/extent.h"

void analysis_learn(struct lessons *lessons, const struct model *model,
                    const struct report_options *options)
{
    struct model_index index;
    index_init(&index, model, options->min_stall_ns, lessons);
    struct attributor attributor;
    attributor_init(&attributor, &index);
    attributor_count_work(&attributor, &lessons->workload);
    attributor_fini(&attributor);
    unusual_waits_learn(&index);
    endpoints_learn(&index);
    thread_profiles_learn(&index);
    index_fini(&index);
}

struct analysis *analysis_new(const struct model *model, const struct report_options *options)
{
    return analysis_new_in_series(model, options, NULL);
}

struct analysis *analysis_new_in_series(const struct model *model,
                                        const struct report_options *options,
                                        struct lessons *lessons)
{
    struct analysis *analysis = xcalloc(1, sizeof(*analysis));
    analysis->options = *options;
    index_init(&analysis->index, model, options->min_stall_ns, lessons);
    attributor_init(&analysis->attributor, &analysis->index);
    explainer_init(&analysis->explainer, &analysis->attributor);
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    if (!analysis)
        return;
    map_fini(&analysis->stall_findings);
    vec_fini(&analysis->stalls);
    explainer_fini(&analysis->explainer);
    attributor_fini(&analysis->attributor);
    index_fini(&analysis->index);
    free(analysis);
}

const struct finding *analysis_keep_finding(struct analysis *analysis)
{
    return finding_copy(&analysis->report->store, explain_end(&analysis->explainer));
}

const struct finding *analysis_stall_finding(struct analysis *analysis, const struct stall *stall)
{
    const uint64_t index = (uint64_t)(stall - analysis->stalls.items);
    if (!map_get(&analysis->stall_findings, index))
        map_set_pointer(&analysis->stall_findings, index,
                        finding_copy(&analysis->report->store,
                                     stall_explain(&analysis->explainer, stall, EFFORT_FULL)));
    return map_get_pointer(&analysis->stall_findings, index);
}

static enum call_source call_source_of(const struct analysis *analysis)
{
    if (analysis->index.exact)
        return CALL_SOURCE_INTEL_PT;
    vec_foreach(thread, &analysis->index.model->threads)
        vec_foreach(sample, &thread->samples)
            if (thread->is_target && sample->kind == SAMPLE_TICK)
                return CALL_SOURCE_SAMPLES;
    return CALL_SOURCE_NONE;
}

static void describe_recording(const struct analysis *analysis, struct report *report)
{
    const struct model *model = analysis->index.model;
    const struct call_counts *calls = &analysis->call_counts;
    report->window =
        (struct window){model->start_ns, max_u64(model->end_ns, model->recording_end_ns)};
    report->call_source = call_source_of(analysis);
    report->is_cut_off = model->is_cut_off;
    report->has_wakeups = model->has_wakeups;
    report->lacks_times = model->lacks_times;
    report->has_services = model->has_services;
    vec_foreach(thread, &analysis->index.covered)
        report->has_goroutines |=
            thread->is_target && thread_runs_goroutines(&analysis->index, thread);
    report->host = store_text(&report->store, model->host);
    report->kernel = store_text(&report->store, model->kernel);
    wall_clock_add_all(&report->wall_clock, &model->wall_clock);
    /* Of the reports that are merged into one, only one has the counts. */
    if (!model_is_last(model) || analysis->index.covered.items != model->threads.items)
        return;
    report->counts = (struct report_counts){.kernel_events = model->counts.kernel_events,
                                            .switches = model->counts.switches,
                                            .samples = model->counts.samples,
                                            .calls = calls->calls,
                                            .pt_bytes = calls->pt_bytes,
                                            .pt_skipped_bytes = calls->pt_skipped_bytes,
                                            .decode_errors = calls->decode_errors,
                                            .lost_kernel_events = model->counts.lost_kernel_events,
                                            .lost_samples = model->counts.lost_samples,
                                            .lost_pt_gaps = calls->pt_gaps,
                                            .lost_probe_hits = model->counts.lost_probe_hits};
    vec_foreach(gap, &model->gaps) {
        *vec_add(&report->gaps) =
            (struct report_gap){gap->what, gap->cpu, {gap->start_ns, gap->end_ns}, gap->count};
        report->counts.lost_perf_records += gap->what == LOST_SIDEBAND ? gap->count : 0;
    }
}

struct report *analysis_report(struct analysis *analysis)
{
    struct report *report = analysis->report = report_new(&analysis->options);
    map_clear(&analysis->stall_findings);
    analysis->stalls.count = analysis->stalls.tracer_ns = 0;
    describe_recording(analysis, report);
    stall_totals_add(analysis);
    thread_totals_add(analysis);
    thread_profiles_add(analysis);
    runs_add(analysis);
    unusual_waits_add(analysis);
    probed_calls_add(analysis);
    endpoints_add(analysis);
    command_add(analysis);
    triggers_add(analysis);
    report_finish(report);
    return report;
}

void analysis_follow_calls(struct analysis *analysis, const struct span_inputs *inputs,
                           const struct span_sink *sink)
{
    const bool has_pt = inputs->pt && inputs->pt->pieces.count;
    if (!span_inputs_have_calls(inputs)) {
        spans_generate(inputs, sink, &analysis->call_counts);
        return;
    }
    if (has_pt && inputs->model->triggers.count)
        analysis->pt_since_ns = pt_whole_since_ns(inputs->pt);
    analysis->profiles_calls = analysis->options.needs_all_calls || pt_plan_is_whole(inputs);
    /* A first report, which is thrown away, shows which stacks are wanted. */
    analysis->index.exact = exact_stacks_new(inputs->model);
    report_free(analysis_report(analysis));
    exact_stacks_generate(analysis->index.exact, inputs, sink, &analysis->call_counts);
}

void analysis_each_stall_time(const struct analysis *analysis,
                              void (*add)(void *context, struct window stall), void *context)
{
    vec_foreach(stall, &analysis->stalls)
        if (stall->is_owned)
            add(context, stall->window);
}

static void ignore_stall(void *context, size_t index, const struct breakdown *breakdown)
{
    (void)context, (void)index, (void)breakdown;
}

void analysis_adopt_report(struct analysis *analysis, struct report *report)
{
    analysis->report = report;
    stalls_find(&analysis->stalls, &analysis->explainer.breakdown,
                &(struct stall_visitor){.visit = ignore_stall});
}

static uint64_t stall_key(uint32_t tid, struct window window)
{
    return hash_u64(hash_u64(window.start_ns) + tid) + window.end_ns;
}

static void note_listed(struct map *listed, const struct finding *stall)
{
    if (stall)
        map_set_pointer(listed, stall_key(stall->task.tid, stall->window), stall);
}

void analysis_each_stall(struct analysis *analysis, struct window window,
                         const struct stall_sink *sink)
{
    const struct report *report = analysis->report;
    struct map listed = {0};
    vec_foreach(stall, &report->stalls)
        note_listed(&listed, *stall);
    for (size_t i = 0; i < min_u64(report->stall_groups.count, report->options.top); i++)
        note_listed(&listed, report->stall_groups.items[i].longest);
    vec_foreach(trigger, &report->triggers)
        note_listed(&listed, trigger->stall);
    vec_foreach(stall, &analysis->stalls) {
        if (!stall->is_owned || !window_ns(window_clip(stall->window, window)))
            continue;
        const struct finding *found =
            map_get_pointer(&listed, stall_key(stall->thread->tid, stall->window));
        sink->add(sink->context, stall->thread,
                  found ? found : stall_explain(&analysis->explainer, stall, EFFORT_BRIEF));
    }
    map_fini(&listed);
}
