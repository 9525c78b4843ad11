/* What holds for the stalls of any recording, sensible or not. */
#include "output/fxt/timeline.h"
#include "tests/support/plot.h"
#include "tests/support/properties.h"
#include "tests/support/random_events.h"

#include <fcntl.h>
#include <unistd.h>

#define SEEDS 150
#define STEPS 400
#define THREADS 6

static void check_report(struct plot *plot, uint64_t seen[CAUSES])
{
    const struct report *report = plot->report;
    assert_blame_is_bounded(report);
    vec_foreach(stall, &report->stalls)
        seen[stall->cause]++;
    vec_foreach(thread, &plot->model->threads) {
        uint64_t free_ns = 0;
        vec_foreach(delay, &ledger_account(report->ledger, thread)->delays) {
            assert_true(delay->start_ns >= free_ns);
            free_ns = delay->end_ns;
        }
    }
    plot_text(plot);
    plot_json(plot);
}

static void add_evidence(struct plot *plot, uint64_t *seed, uint64_t at_us, uint16_t cpu)
{
    const uint64_t length_us = random_next(seed) % at_us % 3000, choice = random_next(seed) % 8;
    if (choice < 2) {
        plot_burst(plot, choice ? EVENT_FAULTS : EVENT_INTERRUPTS, at_us - length_us, at_us,
                   random_next(seed) % 3000, cpu);
    } else if (choice == 2) {
        struct event *event = plot_event(plot, EVENT_THROTTLE, at_us, cpu, plot->holders[cpu]);
        event->throttle.throttled_ns = US(length_us);
        event->throttle.period_ns = US(random_next(seed) % 9000);
    }
}

/* Threads block, wake one another and take each other's CPUs, as a scheduler would allow. */
static uint64_t tell_sensible_story(struct plot *plot, uint64_t seed)
{
    enum thread_state states[THREADS + 1];
    for (uint32_t tid = 0; tid <= THREADS; tid++)
        states[tid] = THREAD_RUNNABLE;
    uint64_t at_us = 0;
    for (size_t step = 0; step < STEPS; step++) {
        at_us += 1 + random_next(&seed) % 900;
        const uint16_t cpu = random_next(&seed) % 2;
        const uint32_t tid = (uint32_t)(random_next(&seed) % (THREADS + 1));
        const uint32_t holder = plot->holders[cpu];
        if (tid && state_is_blocked(states[tid])) {
            plot_wake(plot, at_us, tid, cpu, random_next(&seed) % 2);
            states[tid] = THREAD_RUNNABLE;
        } else if (tid != holder && (!tid || states[tid] == THREAD_RUNNABLE)) {
            states[holder] = holder ? THREAD_RUNNABLE + random_next(&seed) % 3 : THREAD_RUNNABLE;
            struct event *event = plot_switch(plot, at_us, cpu, states[holder], tid);
            event->sched_switch.flags = random_next(&seed) % 4 ? 0 : SWITCH_IO_WAIT;
            event->sched_switch.next_priority = tid == 1 ? 10 : 120;
            states[tid] = THREAD_RUNNING;
        }
        add_evidence(plot, &seed, at_us, cpu);
    }
    return at_us;
}

static void start_story(struct plot *plot)
{
    *plot = (struct plot){.events = plot->events,
                          .functions = plot->functions,
                          .options = plot->options,
                          .model = plot->model,
                          .report = plot->report,
                          .text = plot->text};
    plot->events.count = 0;
    for (uint32_t tid = 1; tid <= THREADS; tid++)
        plot_target(plot, tid, "thread")->task.quota_groups[0] = tid % 2;
}

static void shares_never_exceed_the_stall(void **state)
{
    struct plot *plot = *state;
    uint64_t seen[CAUSES] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        start_story(plot);
        plot_report(plot, tell_sensible_story(plot, seed << 32));
        check_report(plot, seen);
    }
    for (enum cause cause = 0; cause < CAUSES; cause++)
        assert_true(seen[cause] > 0);
}

static void senseless_events_break_no_rule_either(void **state)
{
    struct plot *plot = *state;
    uint64_t seen[CAUSES] = {0};
    plot->options.min_stall_ns = 0;
    const int sink = open("/dev/null", O_WRONLY);
    for (uint64_t round = 0, seed = 0; round < SEEDS; round++) {
        start_story(plot);
        for (uint64_t at_us = 1; at_us < 100 * (uint64_t)STEPS;
             at_us += random_next(&seed) % 3 * 100) {
            plot_add(plot, random_event(&seed, AT(at_us)));
            add_evidence(plot, &seed, at_us, random_next(&seed) % 2);
        }
        plot_report(plot, 100 * (uint64_t)STEPS);
        check_report(plot, seen);
        struct error error;
        const struct span_inputs inputs = {.model = plot->model, .functions = plot->functions};
        assert_int_equal(timeline_write(sink, "nowhere", &inputs, plot->report,
                                        &(struct timeline_options){.jobs = 1},
                                        &plot->report->call_counts, &error),
                         0);
    }
    close(sink);
    assert_true(seen[CAUSE_UNKNOWN] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(shares_never_exceed_the_stall),
        plot_test(senseless_events_break_no_rule_either),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
