#include "cli/pipeline.h"

#include "analysis/analysis.h"

static void add_stall(void *context, const struct thread *thread, const struct finding *stall)
{
    timeline_add_stall(context, thread, stall);
}

static struct report *run_with_timeline(struct analysis *analysis, struct span_inputs inputs,
                                        struct timeline *timeline)
{
    const struct window shown = timeline_window(timeline);
    const struct pt_window decoded = {shown.start_ns, shown.end_ns};
    if (shown.start_ns > inputs.model->start_ns || shown.end_ns < inputs.model->end_ns) {
        inputs.pt_options.windows = &decoded;
        inputs.pt_options.window_count = 1;
    }
    const struct span_sink spans = timeline_span_sink(timeline);
    analysis_follow_calls(analysis, &inputs, &spans);
    struct report *report = analysis_report(analysis);
    analysis_each_stall(analysis, shown, &(struct stall_sink){add_stall, timeline});
    timeline_add_report(timeline, report);
    return report;
}

struct report *pipeline_run(const struct span_inputs *inputs, const struct report_options *options,
                            struct timeline *timeline)
{
    if (!timeline && !span_inputs_have_calls(inputs))
        return analysis_report_in_halves(inputs->model, options, inputs->pt_options.jobs);
    struct analysis *analysis = analysis_new(inputs->model, options);
    if (!timeline)
        analysis_follow_calls(analysis, inputs, NULL);
    struct report *report =
        timeline ? run_with_timeline(analysis, *inputs, timeline) : analysis_report(analysis);
    analysis_free(analysis);
    return report;
}
