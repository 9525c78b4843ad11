#include "analysis/analysis.h"

#include "analysis/context.h"
#include "pt/extent.h"

struct analysis *analysis_new(const struct model *model, const struct report_options *options)
{
    struct analysis *analysis = xcalloc(1, sizeof(*analysis));
    analysis->options = *options;
    index_init(&analysis->index, model, options->min_stall_ns);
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
    report->window = (struct window){model->start_ns, model->end_ns};
    report->call_source = call_source_of(analysis);
    report->is_cut_off = model->is_cut_off;
    report->has_wakeups = model->has_wakeups;
    report->lacks_times = model->lacks_times;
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
    runs_add(analysis);
    unusual_waits_add(analysis);
    probed_calls_add(analysis);
    triggers_add(analysis);
    report_finish(report);
    return report;
}

void analysis_follow_calls(struct analysis *analysis, const struct span_inputs *inputs,
                           const struct span_sink *sink)
{
    const bool has_pt = inputs->pt && inputs->pt->pieces.count;
    if (!has_pt && !(inputs->branches && inputs->branches->replay)) {
        spans_generate(inputs, sink, &analysis->call_counts);
        return;
    }
    if (has_pt && inputs->model->triggers.count)
        analysis->pt_since_ns = pt_whole_since_ns(inputs->pt);
    /* A first report, which is thrown away, shows which stacks are wanted. */
    analysis->index.exact = exact_stacks_new(inputs->model);
    report_free(analysis_report(analysis));
    exact_stacks_generate(analysis->index.exact, inputs, sink, &analysis->call_counts);
}

void analysis_each_stall(struct analysis *analysis, struct window window,
                         const struct stall_sink *sink)
{
    vec_foreach(stall, &analysis->stalls) {
        if (!window_ns(window_clip(stall->window, window)))
            continue;
        const struct finding *listed =
            map_get_pointer(&analysis->stall_findings, (uint64_t)(stall - analysis->stalls.items));
        sink->add(sink->context, stall->thread,
                  listed ? listed : stall_explain(&analysis->explainer, stall, EFFORT_BRIEF));
    }
}
