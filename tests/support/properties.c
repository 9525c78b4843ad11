#include "tests/support/properties.h"

#include "analysis/analysis.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

#include <string.h>

struct nesting {
    uint64_t now_ns;
    uint32_t depth;
};

static void follow_edges(void *context, thread_id thread, const struct span_edge *edges,
                         size_t count)
{
    struct nesting *nesting = (struct nesting *)context + thread;
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        assert_true(edge->time_ns >= nesting->now_ns);
        nesting->now_ns = edge->time_ns;
        if (edge->kind == EDGE_END)
            assert_true(nesting->depth-- > 0);
        else if (edge->kind == EDGE_BEGIN)
            assert_true(nesting->depth++ < SPAN_DEPTH_LIMIT);
    }
}

void assert_spans_nest(const struct span_inputs *inputs)
{
    const size_t count = inputs->model->threads.count;
    struct nesting *threads = xcalloc(count, sizeof(*threads));
    struct call_counts counts = {0};
    spans_generate(inputs, &(struct span_sink){.add = follow_edges, .context = threads}, &counts);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(threads[i].depth, 0);
    free(threads);
}

/* Without switches there are no states, and the ticks alone tell the CPU time. */
static void assert_profile_adds_up(const struct report *report)
{
    vec_foreach(thread, &report->threads) {
        struct state_times want = {0}, found = {0};
        vec_foreach(other, &report->threads)
            if (other->task.tid == thread->task.tid)
                state_times_add(&want, other->times);
        vec_foreach(entry, &report->profile.entries)
            if (entry->thread->task.tid == thread->task.tid)
                *(entry->is_on_cpu ? &found.running_ns : &found.blocked_ns) += entry->time_ns;
        if (report->counts.switches)
            assert_int_equal(found.running_ns, want.running_ns);
        assert_int_equal(found.blocked_ns, want.runnable_ns + want.blocked_ns);
    }
}

void assert_states_cover_lives(const struct model *model, const struct report *report)
{
    assert_model_is_sound(model);
    uint64_t lives_ns = 0, totals_ns = 0;
    vec_foreach(thread, &model->threads)
        lives_ns += thread->is_target ? thread->end_ns - thread->start_ns : 0;
    vec_foreach(totals, &report->threads)
        totals_ns += totals->times.running_ns + totals->times.runnable_ns +
                     totals->times.blocked_ns + totals->times.unknown_ns;
    assert_int_equal(totals_ns, lives_ns);
    assert_profile_adds_up(report);
}

struct stall_check {
    uint64_t min_stall_ns;
    const struct thread *thread;
    uint64_t free_ns;
    uint64_t count;
};

static void check_stall(void *context, const struct thread *thread, const struct finding *stall)
{
    struct stall_check *check = context;
    assert_in_range(stall->duration_ns, check->min_stall_ns, window_ns(stall->window));
    assert_true(stall->window.start_ns >=
                (thread == check->thread ? check->free_ns : thread->start_ns));
    assert_true(stall->window.end_ns <= thread->end_ns);
    uint64_t parts_ns = 0, left_ns = stall->duration_ns, last_ns = UINT64_MAX;
    vec_foreach(part, &stall->parts) {
        assert_true(part->is_stall && part->share_ns <= stall->parts.items[0].share_ns);
        assert_string_not_equal(part->root_cause, "waker_delayed");
        parts_ns += part->share_ns;
    }
    assert_int_equal(parts_ns, stall->duration_ns);
    assert_int_equal(stall->chain.count > 0, !strcmp(stall->parts.items[0].cause, "waker_delayed"));
    vec_foreach(culprit, &stall->culprits) {
        assert_true(culprit->share_ns <= min_u64(last_ns, left_ns));
        last_ns = culprit->share_ns;
        left_ns -= culprit->share_ns;
    }
    check->thread = thread;
    check->free_ns = stall->window.end_ns;
    check->count++;
}

static void assert_paths_add_up(const struct report_endpoint *endpoint)
{
    vec_foreach(request, &endpoint->slowest) {
        uint64_t at_ns = (*request)->window.start_ns;
        vec_foreach(step, &(*request)->path) {
            assert_int_equal(step->window.start_ns, at_ns);
            at_ns = step->window.end_ns;
        }
        assert_int_equal(at_ns, (*request)->window.end_ns);
    }
}

void assert_stalls_add_up(const struct model *model, const struct report_options *options)
{
    struct analysis *analysis = analysis_new(model, options);
    struct report *report = analysis_report(analysis);
    struct stall_check check = {.min_stall_ns = options->min_stall_ns};
    analysis_each_stall(analysis, (struct window){0, UINT64_MAX},
                        &(struct stall_sink){check_stall, &check});
    uint64_t causes_ns = 0, stalls = 0;
    vec_foreach(total, &report->causes) {
        causes_ns += total->stalled_ns;
        stalls += total->stalls;
    }
    assert_int_equal(causes_ns, report->counts.stalled_ns);
    assert_int_equal(stalls, check.count);
    vec_foreach(endpoint, &report->endpoints)
        assert_paths_add_up(endpoint);
    analysis_free(analysis);
    report_free(report);
}

struct report *report_of(const struct model *model, struct report_options options)
{
    struct analysis *analysis = analysis_new(model, &options);
    struct report *report = analysis_report(analysis);
    analysis_free(analysis);
    return report;
}
