/* What holds for the attribution of any recording, sensible or not. */
#include "analysis/attribute.h"
#include "cli/pipeline.h"
#include "tests/support/plot.h"
#include "tests/support/random_events.h"

#include <fcntl.h>
#include <unistd.h>

#define SEEDS 150
#define STEPS 400
#define THREADS 6
#define WINDOWS 20

struct rig {
    struct model_index index;
    struct attributor attributor;
    struct path path;
};

static void rig_init(struct rig *rig, const struct model *model)
{
    *rig = (struct rig){0};
    index_init(&rig->index, model, NS_PER_MS, NULL);
    attributor_init(&rig->attributor, &rig->index);
}

static void rig_fini(struct rig *rig)
{
    path_fini(&rig->path);
    attributor_fini(&rig->attributor);
    index_fini(&rig->index);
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

struct actor {
    enum thread_state state;
    uint16_t cpu;
    bool is_in_call;
};

static void move_to(struct plot *plot, struct actor *actors, uint32_t tid, uint64_t at_us,
                    uint16_t cpu, uint16_t by_cpu)
{
    if (tid && actors[tid].cpu != cpu)
        plot_add(plot, ev_migrate(AT(at_us), tid, cpu))->cpu = by_cpu;
    actors[tid].cpu = cpu;
}

static int16_t priority_of(uint32_t tid)
{
    return tid == 1 ? 10 : 120;
}

static void switch_to(struct plot *plot, struct actor *actors, uint64_t *seed, uint64_t at_us,
                      uint16_t cpu, uint32_t tid)
{
    static const char *const calls[] = {"flock", "flock", "read", "write", "epoll_wait", "fsync"};
    const uint32_t leaver = plot->holders[cpu];
    struct actor *left = &actors[leaver];
    left->state = leaver ? THREAD_RUNNABLE + random_next(seed) % 3 : THREAD_RUNNABLE;
    left->is_in_call = left->state != THREAD_RUNNABLE;
    if (left->is_in_call)
        plot_enter(plot, at_us - 1, cpu, calls[random_next(seed) % ARRAY_SIZE(calls)]);
    move_to(plot, actors, tid, at_us, cpu, cpu);
    struct event *event = plot_switch(plot, at_us, cpu, left->state, tid);
    event->sched_switch.flags = random_next(seed) % 4 ? 0 : SWITCH_IO_WAIT;
    event->sched_switch.priority = priority_of(leaver);
    event->sched_switch.next_priority = priority_of(tid);
    actors[tid].state = THREAD_RUNNING;
    if (actors[tid].is_in_call) {
        plot_return(plot, at_us + 1, cpu);
        vec_last(&plot->events)->exit.result = 1;
    }
}

/* Threads block, wake one another and take each other's CPUs, as a scheduler would allow. */
static uint64_t tell_sensible_story(struct plot *plot, uint64_t seed, bool with_evidence)
{
    struct actor actors[THREADS + 1];
    for (uint32_t tid = 0; tid <= THREADS; tid++)
        actors[tid] = (struct actor){.state = THREAD_RUNNABLE};
    uint64_t at_us = 0;
    for (size_t step = 0; step < STEPS; step++) {
        at_us += 3 + random_next(&seed) % 900;
        const uint16_t cpu = random_next(&seed) % 2, waker_cpu = random_next(&seed) % 2;
        const uint32_t tid = (uint32_t)(random_next(&seed) % (THREADS + 1));
        if (tid && state_is_blocked(actors[tid].state)) {
            plot_add(plot, ev_waking(AT(at_us), waker_cpu, tid, plot->holders[waker_cpu]))
                ->waking.context = random_next(&seed) % 4 ? CONTEXT_TASK : CONTEXT_TIMER;
            move_to(plot, actors, tid, at_us, cpu, waker_cpu);
            plot_add(plot, ev_wakeup(AT(at_us), tid, cpu))->cpu = waker_cpu;
            actors[tid].state = THREAD_RUNNABLE;
        } else if (tid != plot->holders[cpu] && (!tid || actors[tid].state == THREAD_RUNNABLE)) {
            switch_to(plot, actors, &seed, at_us, cpu, tid);
        }
        if (with_evidence)
            add_evidence(plot, &seed, at_us, cpu);
    }
    return at_us + 1;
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

/* Windows reach outside the recording, and budgets go down to where every wait is estimated. */
static void assert_partitions(const struct model *model, uint64_t seed, uint64_t seen[CAUSES])
{
    struct rig rig;
    rig_init(&rig, model);
    const uint64_t span_ns = model->end_ns - model->start_ns + 2 * NS_PER_MS;
    for (uint32_t i = 0; i < WINDOWS; i++) {
        const uint64_t start_ns = model->start_ns - NS_PER_MS + random_next(&seed) % span_ns;
        const struct window window = {start_ns, start_ns + random_next(&seed) % span_ns};
        rig.attributor.step_budget[EFFORT_BRIEF] = 1 + random_next(&seed) % 40;
        attribute(
            &rig.attributor, &model->threads.items[random_next(&seed) % model->threads.count],
            window,
            (struct attribute_options){i % 2 ? EFFORT_FULL : EFFORT_BRIEF, .is_work = i % 4 > 1},
            &rig.path);
        uint64_t at_ns = window.start_ns;
        vec_foreach(segment, &rig.path.segments) {
            assert_int_equal(segment->window.start_ns, at_ns);
            assert_true(segment->window.end_ns > at_ns);
            assert_true(segment->cause != CAUSE_UNKNOWN || segment->missing);
            at_ns = segment->window.end_ns;
            seen[segment->cause]++;
        }
        assert_int_equal(at_ns, window.end_ns);
    }
    rig_fini(&rig);
}

static void check_report(struct plot *plot, uint64_t seed, uint64_t seen[CAUSES])
{
    assert_partitions(plot->model, seed, seen);
    assert_stalls_add_up(plot->model, &plot->options);
    plot_text(plot);
    plot_json(plot);
}

static void segments_partition_their_window_and_shares_add_up(void **state)
{
    static const enum cause planted[] = {
        CAUSE_THROTTLED, CAUSE_PAGE_FAULTS,   CAUSE_INTERRUPTS,     CAUSE_DISK_IO,
        CAUSE_LOCK_WAIT, CAUSE_RT_PREEMPTION, CAUSE_CPU_CONTENTION, CAUSE_WAKEUP_LATENCY,
        CAUSE_TIMER,     CAUSE_RUNNING,       CAUSE_IDLE,           CAUSE_UNKNOWN};
    struct plot *plot = *state;
    uint64_t seen[CAUSES] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        start_story(plot);
        plot_report(plot, tell_sensible_story(plot, seed << 32, true));
        check_report(plot, seed, seen);
    }
    for (size_t i = 0; i < ARRAY_SIZE(planted); i++)
        assert_true(seen[planted[i]] > 0);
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
        check_report(plot, seed, seen);
        struct error error;
        const struct span_inputs inputs = {.model = plot->model, .functions = plot->functions};
        struct timeline *timeline =
            timeline_start(sink, &inputs, &(struct timeline_options){.jobs = 1});
        struct report *report = pipeline_run(&inputs, &plot->options, timeline);
        assert_int_equal(timeline_finish(timeline, "nowhere", &error), 0);
        report_free(report);
    }
    close(sink);
    assert_true(seen[CAUSE_UNKNOWN] > 0);
}

static uint64_t stalled_within_ns(const struct report *report, uint32_t tid, struct window window)
{
    uint64_t longest_ns = 0;
    vec_foreach(stall, &report->stalls)
        if ((*stall)->task.tid == tid && window_ns(window_clip((*stall)->window, window)))
            longest_ns = max_u64(longest_ns, (*stall)->duration_ns);
    return longest_ns;
}

/* Time is put in at one moment, which lengthens whatever each thread was doing then. */
static void a_longer_part_never_makes_a_shorter_stall(void **state)
{
    struct plot *plot = *state;
    plot->options.top = 10 * STEPS;
    uint64_t checked = 0;
    for (uint64_t round = 0, seed = 1; round < SEEDS; round++) {
        start_story(plot);
        const uint64_t end_us = tell_sensible_story(plot, round << 32, false);
        plot_report(plot, end_us);
        struct report *before = plot->report;
        plot->report = NULL;
        const uint64_t at_ns = AT(random_next(&seed) % end_us);
        const uint64_t added_us = UINT64_C(1) << random_next(&seed) % 20;
        vec_foreach(event, &plot->events)
            event->time_ns += event->time_ns > at_ns ? US(added_us) : 0;
        const struct report *after = plot_report(plot, end_us + added_us);
        vec_foreach(stall, &before->stalls) {
            struct window moved = (*stall)->window;
            moved.start_ns += moved.start_ns > at_ns ? US(added_us) : 0;
            moved.end_ns += moved.end_ns > at_ns ? US(added_us) : 0;
            assert_true(stalled_within_ns(after, (*stall)->task.tid, moved) >=
                        (*stall)->duration_ns);
            checked += window_ns(moved) > window_ns((*stall)->window);
        }
        report_free(before);
    }
    assert_true(checked > SEEDS);
}

static const struct segment *segment_at(struct rig *rig, uint32_t tid, uint64_t at_ns)
{
    attribute(&rig->attributor, thread_of(rig->index.model, tid, at_ns),
              (struct window){at_ns, at_ns + 1},
              (struct attribute_options){EFFORT_FULL, .is_work = true}, &rig->path);
    return rig->path.segments.items;
}

/* A path that lacks events may end early, at a wait that the whole one passes through. */
static bool has_cause(struct rig *whole, uint32_t tid, uint64_t at_ns,
                      const struct segment *claimed)
{
    for (const struct segment *step = segment_at(whole, tid, at_ns);;
         step = &path_link(&whole->path, step->link)->sleep) {
        if (step->cause == claimed->cause &&
            (step->thread->tid == claimed->thread->tid || step->cause == CAUSE_LOCK_WAIT))
            return true;
        if (!step->link)
            return false;
    }
}

/* A scheduler event goes missing without a word, or all of one CPU's for a while with a record of
 * the loss. It is not near the end, where no later event could contradict what was believed.
 */
static struct window remove_events(struct plot *plot, uint64_t *seed, bool as_a_loss)
{
    size_t first = 0;
    do
        first = THREADS + random_next(seed) % (plot->events.count * 3 / 4);
    while (!as_a_loss && plot->events.items[first].kind <= EVENT_SYSCALL_EXIT);
    const struct event picked = plot->events.items[first];
    const struct window lost = {picked.time_ns, picked.time_ns + US(random_next(seed) % 5000) + 1};
    size_t kept = first;
    for (size_t i = first + 1; i < plot->events.count; i++) {
        const struct event *event = &plot->events.items[i];
        if (!as_a_loss || event->cpu != picked.cpu || event->time_ns >= lost.end_ns)
            plot->events.items[kept++] = *event;
    }
    plot->events.count = kept;
    if (as_a_loss)
        plot_add(plot, ev_lost(lost.start_ns - 1, picked.cpu, window_ns(lost), 1));
    return lost;
}

static void removing_events_never_creates_a_known_cause(void **state)
{
    struct plot *plot = *state;
    uint64_t known = 0, unknown = 0;
    for (uint64_t round = 0, seed = 2; round < 10 * SEEDS; round++) {
        start_story(plot);
        const uint64_t end_us = tell_sensible_story(plot, round << 32, false);
        struct model *whole_model = plot_model(plot, 0, end_us);
        const struct window lost = remove_events(plot, &seed, round % 2);
        struct model *lesser_model = plot_model(plot, 0, end_us);
        struct rig whole, lesser;
        rig_init(&whole, whole_model);
        rig_init(&lesser, lesser_model);
        for (uint32_t look = 0; look < 10 * WINDOWS; look++) {
            const uint32_t tid = 1 + look % THREADS;
            const uint64_t at_ns = lost.start_ns - US(10000) + random_next(&seed) % US(25000);
            const struct segment *claimed = segment_at(&lesser, tid, at_ns);
            unknown += claimed->cause == CAUSE_UNKNOWN;
            if (!cause_table[claimed->cause]->is_stall)
                continue;
            known++;
            if (!has_cause(&whole, tid, at_ns, claimed))
                fail_msg("round %zu: %s of %u at %zu ns, for thread %u, was %s", (size_t)round,
                         cause_name(claimed->cause), claimed->thread->tid, (size_t)at_ns, tid,
                         cause_name(whole.path.segments.items->cause));
        }
        rig_fini(&whole);
        rig_fini(&lesser);
        model_free(whole_model);
        model_free(lesser_model);
    }
    assert_true(known > unknown && unknown > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(segments_partition_their_window_and_shares_add_up),
        plot_test(senseless_events_break_no_rule_either),
        plot_test(a_longer_part_never_makes_a_shorter_stall),
        plot_test(removing_events_never_creates_a_known_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
