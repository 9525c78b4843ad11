/*
 * Two threads each report on half of the targets, and their reports are merged. They share nothing
 * but the model, which is frozen, and the result is the same as from one.
 */
#include "analysis/analysis.h"

#include "analysis/context.h"
#include "base/threads.h"
#include "report/merge.h"

/* With fewer, one thread often has most of the work. */
#define LEAST_TARGETS 32

struct analysis_half {
    const struct model *model;
    const struct report_options *options;
    struct thread_range covered;
    struct report *report;
};

static void *report_on_half(void *context)
{
    struct analysis_half *half = context;
    struct analysis *analysis = analysis_new(half->model, half->options);
    analysis->index.covered = half->covered;
    half->report = analysis_report(analysis);
    analysis_free(analysis);
    return NULL;
}

/* The thread at which half of the targets' intervals are passed; 0 if there are few targets. */
static size_t find_middle(const struct model *model)
{
    size_t targets = 0, intervals = 0, middle = 0;
    vec_foreach(thread, &model->threads) {
        targets += thread->is_target;
        intervals += thread->is_target ? thread->intervals.count : 0;
    }
    for (size_t passed = 0; targets >= LEAST_TARGETS && passed < intervals / 2; middle++)
        if (model->threads.items[middle].is_target)
            passed += model->threads.items[middle].intervals.count;
    return middle;
}

struct report *analysis_report_in_halves(const struct model *model,
                                         const struct report_options *options, uint32_t jobs)
{
    const size_t middle =
        threads_for_jobs(jobs) > 1 && !model->triggers.count ? find_middle(model) : 0;
    struct analysis_half first = {model, options, {model->threads.items, middle}, NULL};
    struct analysis_half second = {
        model, options, {model->threads.items + middle, model->threads.count - middle}, NULL};
    pthread_t helper;
    if (!middle || !thread_start(&helper, report_on_half, &second)) {
        first.covered.count = model->threads.count;
        report_on_half(&first);
        return first.report;
    }
    report_on_half(&first);
    pthread_join(helper, NULL);
    struct report *merged = report_merge(first.report, second.report);
    report_free(first.report);
    report_free(second.report);
    return merged;
}
