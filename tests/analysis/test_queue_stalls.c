/* Stalls of threads that are runnable or running. */
#include "analysis/breakdown.h"
#include "tests/support/plot.h"

#include <sched.h>

enum {
    WORKER = 7,
    HOG = 8,
    OTHER = 9,
    GROUP = 77,
    NET_RX = 3
};

static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker")->task.quota_groups[0] = GROUP;
    struct event *hog = plot_task(plot, HOG, "hog");
    hog->task.quota_groups[0] = GROUP + 1;
    hog->task.quota_groups[1] = GROUP;
    plot_task(plot, OTHER, "other");
    plot_run(plot, 0, 0, WORKER);
    return plot;
}

/* The worker is woken at 2 ms onto CPU 0, which `holder` has until 12 ms. */
static void wake_behind(struct plot *plot, uint32_t holder)
{
    plot_switch(plot, 100, 0, THREAD_SLEEPING, holder);
    plot_wake_from(plot, 2000, WORKER, 0, CONTEXT_TIMER);
    plot_run(plot, 12000, 0, WORKER);
}

static void contention_names_everyone_who_ran(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, HOG)->sched_switch.next_priority = 100;
    plot_tick(plot, 2000, 0, "tidy<main");
    plot_tick(plot, 3000, 0, "__memcpy<compress<main");
    plot_tick(plot, 4000, 0, "compress<main");
    plot_run(plot, 9000, 0, OTHER);
    plot_run(plot, 11000, 0, WORKER);
    plot_sample(plot, SAMPLE_WAIT, 1000, 11000, 0, "parse<serve", NULL);
    plot_report(plot, 11500);
    const struct finding *stall = assert_stall(plot, WORKER, "cpu_contention", 1000, 10000);
    assert_int_equal(stall->culprits.count, 2);
    assert_culprit(stall, 0, HOG, 8000, "compress");
    assert_culprit(stall, 1, OTHER, 2000, NULL);
    assert_contains(plot_text(plot), "preempted in parse < serve\n"
                                     "          CPU 0 ran    hog (8, nice -20) 80%, in compress\n"
                                     "                       other (9) 20%\n");
}

static void a_wait_begins_with_its_wakeup_and_survives_migration(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, OTHER);
    plot_switch(plot, 100, 0, THREAD_SLEEPING, HOG);
    plot_add(plot, ev_waking(AT(2000), 1, WORKER, OTHER));
    plot_add(plot, ev_wakeup(AT(2500), WORKER, 0));
    plot_add(plot, ev_migrate(AT(5000), WORKER, 1));
    plot_run(plot, 6000, 1, WORKER);
    const struct report *report = plot_report(plot, 6500);
    const struct finding *stall = assert_stall(plot, WORKER, "cpu_contention", 2000, 4000);
    assert_culprit(stall, 0, HOG, 3000, NULL);
    assert_culprit(stall, 1, OTHER, 1000, NULL);
    assert_int_equal(report->wakeup_latency.max_ns, US(4000));
}

static void an_idle_cpu_counts_only_if_it_is_allowed(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 2, OTHER);
    plot_sleep(plot, 10, 2);
    wake_behind(plot, HOG);
    plot_event(plot, EVENT_AFFINITY, 12000, 0, WORKER)->text = "0-1";
    plot_report(plot, 12500);
    assert_int_equal(fact_of(plot_stall(plot, WORKER), "idle_cpu")->type, FACT_NONE);
    assert_contains(plot_stall(plot, WORKER)->advice, "let worker use CPU 2");

    vec_last(&plot->events)->text = "0,2-3";
    plot_report(plot, 12500);
    assert_contains(plot_json(plot), "\"affinity\": \"0,2-3\"");
    assert_contains(plot_json(plot), "\"idle_cpu\": 2");
}

static void real_time_tasks_name_the_wait_if_they_ran_longest(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, OTHER);
    struct event *to_hog = plot_run(plot, 5000, 0, HOG);
    to_hog->sched_switch.next_priority = 99 - 50;
    to_hog->sched_switch.next_policy = SCHED_RR;
    struct event *back = plot_run(plot, 10000, 0, WORKER);
    plot_report(plot, 10500);
    const struct finding *stall = assert_stall(plot, WORKER, "rt_preemption", 1000, 9000);
    assert_part(stall, 0, "rt_preemption", "rt_preemption", 5000);
    assert_part(stall, 1, "cpu_contention", "cpu_contention", 4000);
    assert_contains(stall->advice, "priority above 50");
    assert_contains(plot_json(plot),
                    "\"policy\": \"SCHED_RR\", \"nice\": null, \"rt_priority\": 50");

    back->time_ns = AT(8000);
    plot_report(plot, 8500);
    assert_stall(plot, WORKER, "cpu_contention", 1000, 7000);
}

static void a_quota_comes_first_and_blames_those_who_spent_it(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, HOG);
    plot_tick(plot, 3000, 1, "crunch");
    plot_run(plot, 15000, 1, OTHER);
    plot_switch(plot, 5000, 0, THREAD_SLEEPING, 0);
    plot_wake_from(plot, 20000, WORKER, 1, CONTEXT_TIMER);
    plot_run(plot, 100000, 1, WORKER);
    struct event *event = plot_event(plot, EVENT_THROTTLE, 100000, 1, WORKER);
    event->text = "/app";
    event->throttle.group = GROUP;
    event->throttle.throttled_ns = US(81000);
    event->throttle.quota_ns = US(20000);
    event->throttle.period_ns = US(100000);
    plot_run(plot, 101000, 1, OTHER);
    plot_run(plot, 103000, 1, WORKER);
    const struct report *report = plot_report(plot, 103500);

    const struct finding *stall = assert_stall(plot, WORKER, "throttled", 20000, 80000);
    assert_int_equal(stall->culprits.count, 2);
    assert_culprit(stall, 0, HOG, 60000, "crunch");
    assert_culprit(stall, 1, WORKER, 20000, NULL);
    assert_part(report->stalls.items[1], 0, "cpu_contention", "cpu_contention", 2000);
    assert_contains(plot_json(plot), "\"throttled_ns\": 80000000, \"cgroup\": \"/app\", "
                                     "\"quota_ns\": 20000000, \"period_ns\": 100000000");
    assert_contains(plot_text(plot), "20.0 ms per 100 ms for /app; throttled for 80.0 ms");
}

static void an_idle_cpu_that_is_slow_to_start_reports_steal(void **state)
{
    struct plot *plot = cast(state);
    wake_behind(plot, 0);
    plot_report(plot, 12500);
    assert_null(assert_stall(plot, WORKER, "wakeup_latency", 2000, 10000)->advice);

    plot_event(plot, EVENT_STEAL, 12000, 0, 0)->steal.stolen_ns = US(9000);
    plot_report(plot, 12500);
    assert_int_equal(fact_of(plot_stall(plot, WORKER), "steal_ns")->number, US(9000));
    assert_int_equal(plot_stall(plot, WORKER)->culprits.count, 0);
    assert_contains(plot_text(plot), "nothing; the hypervisor took 9.00 ms");
}

static void add_storm(struct plot *plot)
{
    struct event *event = plot_burst(plot, EVENT_INTERRUPTS, 3000, 11000, 6000, 0);
    event->burst.context = CONTEXT_SOFTIRQ;
    event->burst.context_number = NET_RX;
    event = plot_burst(plot, EVENT_INTERRUPTS, 3000, 11000, 1000, 0);
    event->burst.context = CONTEXT_IRQ;
    event->burst.context_number = 24;
    event->text = "eth0";
}

static void interrupts_take_the_cpu_from_its_holder(void **state)
{
    struct plot *plot = cast(state);
    add_storm(plot);
    wake_behind(plot, HOG);
    plot_report(plot, 12500);
    const struct finding *stall = assert_stall(plot, WORKER, "interrupts", 2000, 10000);
    assert_part(stall, 0, "interrupts", "interrupts", 7000);
    assert_culprit(stall, 0, HOG, 3000, NULL);
    assert_contains(plot_text(plot), "softirq NET_RX 60%, irq 24 (eth0) 10%");
}

static void interrupts_stall_a_running_thread_unless_they_are_sparse(void **state)
{
    struct plot *plot = cast(state);
    add_storm(plot);
    plot_burst(plot, EVENT_INTERRUPTS, 20000, 40000, 2000, 0)->burst.context = CONTEXT_TIMER;
    assert_int_equal(plot_report(plot, 50000)->counts.stalls, 1);
    assert_stall(plot, WORKER, "interrupts", 3000, 7000);
    assert_contains(plot_json(plot), "{\"name\": \"softirq NET_RX\", \"share_ns\": 6000000");
}

static void a_run_of_faults_is_one_stall_if_it_fills_its_stretch(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t at_us = 1000; at_us < 5000; at_us += 500)
        plot_burst(plot, EVENT_FAULTS, at_us, at_us + 450, 400, 0);
    plot_tick(plot, 2000, 0, "__memset<fill_table<main");
    plot_burst(plot, EVENT_FAULTS, 7000, 7900, 900, 0);
    plot_burst(plot, EVENT_FAULTS, 10000, 20000, 3000, 0);
    assert_int_equal(plot_report(plot, 21000)->counts.stalls, 1);
    assert_stall(plot, WORKER, "page_faults", 1000, 3950);
    assert_contains(plot_text(plot), "running in   __memset < fill_table < main\n"
                                     "          faults       800 minor, 0 major\n");
}

static void nothing_is_invented_across_a_loss(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, HOG);
    plot_add(plot, ev_lost(AT(1500), 0, US(8000), 50));
    plot_run(plot, 30000, 0, WORKER);
    assert_int_equal(plot_report(plot, 30500)->counts.stalls, 1);
    const struct finding *stall = assert_stall(plot, WORKER, "unknown", 1000, 8500);
    assert_part(stall, 0, "unknown", "unknown", 8000);
    assert_culprit(stall, 0, HOG, 500, NULL);
    assert_contains(plot_text(plot), "worker (7) may have been held up for 8.50 ms");
    assert_contains(plot_text(plot), "missing      what happened, as scheduler events were lost");
}

static void a_loss_does_not_stall_a_sleeper(void **state)
{
    struct plot *plot = cast(state);
    plot_sleep(plot, 100, 0);
    plot_add(plot, ev_lost(AT(1500), 0, US(8000), 50));
    assert_int_equal(plot_report(plot, 30000)->counts.stalls, 0);
}

static void preemption_by_nobody_is_unknown(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, 0);
    plot_run(plot, 9000, 0, WORKER);
    plot_report(plot, 9500);
    assert_contains(fact_of(assert_stall(plot, WORKER, "unknown", 1000, 8000), "missing")->name,
                    "no CPU quota");
}

static void own_switches_alone_show_the_wait_but_not_who_ran(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_add(plot, ev_switch_in(AT(0), 0, WORKER));
    plot_add(plot, ev_switch_out(AT(1000), 0, WORKER, THREAD_RUNNABLE));
    plot_add(plot, ev_switch_in(AT(9000), 0, WORKER));
    plot_report(plot, 9500);
    assert_contains(fact_of(assert_stall(plot, WORKER, "unknown", 1000, 8000), "missing")->name,
                    "who had the CPU");
    assert_contains(plot_stall(plot, WORKER)->advice, "--kernel");
}

static void shares_among_very_many_slices_are_exact_or_fairly_estimated(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t slice = 0; slice < 1000; slice++) {
        plot_run(plot, 1000 + slice * 100, 0, HOG);
        plot_run(plot, 1075 + slice * 100, 0, OTHER);
    }
    plot_run(plot, 101000, 0, WORKER);
    const struct report *report = plot_report(plot, 101500);
    assert_culprit(plot_stall(plot, WORKER), 0, HOG, 75000, NULL);
    assert_int_equal(report->causes.items[0].culprits.items[0].share_ns, US(75000));

    struct model_index index;
    struct attributor attributor;
    struct breakdown breakdown;
    index_init(&index, plot->model, NS_PER_MS, NULL);
    attributor_init(&attributor, &index);
    breakdown_init(&breakdown, &attributor);
    attributor.slice_budget = 250;
    breakdown_find_parts(&breakdown, thread_of(plot->model, WORKER, 0), report->window,
                         (struct attribute_options){.effort = EFFORT_BRIEF});
    breakdown_find_culprits(&breakdown);
    assert_in_range(part_culprits(&breakdown, breakdown.parts.items)->share_ns, US(67000),
                    US(83000));
    breakdown_fini(&breakdown);
    attributor_fini(&attributor);
    index_fini(&index);
}

static void a_quota_explains_only_the_time_that_it_held(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, OTHER);
    plot_run(plot, 31000, 0, WORKER);
    struct event *event = plot_event(plot, EVENT_THROTTLE, 31000, 0, WORKER);
    event->text = "/app";
    event->throttle.throttled_ns = US(4000);
    plot_report(plot, 31500);
    assert_part(assert_stall(plot, WORKER, "cpu_contention", 1000, 30000), 1, "throttled",
                "throttled", 4000);
}

static void the_tracer_is_no_stall_and_gets_one_line(void **state)
{
    struct plot *plot = cast(state);
    plot_task(plot, OTHER + 1, "recorder")->task.flags = TASK_TRACER;
    plot_run(plot, 100, 0, OTHER + 1);
    plot_switch(plot, 20100, 0, THREAD_SLEEPING, HOG);
    plot_run(plot, 22100, 0, WORKER);
    const struct report *report = plot_report(plot, 22200);
    assert_int_equal(assert_stall(plot, WORKER, "cpu_contention", 20100, 2000)->culprits.count, 1);
    assert_int_equal(report->verdict.duration_ns, US(2000));
    assert_contains(plot_text(plot),
                    "The tracer used 20.0 ms of CPU and held the target up for 20.0 ms");
    assert_lacks(plot_text(plot), "recorder");
    assert_contains(plot_json(plot), "\"stalled_targets_ns\": 20000000");
}

static void advice_tells_a_victim_from_a_culprit_of_the_same_name(void **state)
{
    struct plot *plot = cast(state);
    plot_task(plot, HOG, "worker");
    plot_run(plot, 1000, 0, HOG)->sched_switch.next_priority = 100;
    plot_run(plot, 9000, 0, WORKER);
    plot_report(plot, 9500);
    assert_string_equal(plot_stall(plot, WORKER)->advice,
                        "move worker (8) off CPU 0, or raise the priority of worker (7)");
}

static void a_nearby_sample_is_a_marked_guess_and_never_joins_a_syscall(void **state)
{
    struct plot *plot = cast(state);
    plot_tick(plot, 500, 0, "epoll_wait<event_loop");
    plot_run(plot, 1000, 0, HOG);
    plot_run(plot, 9000, 0, WORKER);
    plot_report(plot, 9500);
    assert_contains(plot_text(plot), "probably in epoll_wait.");
    assert_contains(plot_text(plot), "epoll_wait < event_loop (a guess from a nearby sample)");
    assert_contains(plot_json(plot), "\"stack_is_inferred\": true");

    plot_enter(plot, 900, 0, "fdatasync");
    plot_return(plot, 9100, 0);
    plot_report(plot, 9500);
    assert_contains(plot_text(plot), "preempted in fdatasync\n");
    assert_null(plot_stall(plot, WORKER)->place.stack);
}

static void a_partial_stack_is_marked(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1000, 0, HOG);
    plot_run(plot, 9000, 0, WORKER);
    plot_sample(plot, SAMPLE_WAIT, 1000, 9000, 0, "parse<serve", NULL);
    vec_last(&plot->events)->sample.flags = SAMPLE_PARTIAL;
    plot_report(plot, 9500);
    assert_contains(plot_text(plot), "parse < serve (partial stack)\n");
    assert_contains(plot_json(plot), "\"stack_is_partial\": true");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(contention_names_everyone_who_ran),
        plot_test(a_wait_begins_with_its_wakeup_and_survives_migration),
        plot_test(an_idle_cpu_counts_only_if_it_is_allowed),
        plot_test(real_time_tasks_name_the_wait_if_they_ran_longest),
        plot_test(a_quota_comes_first_and_blames_those_who_spent_it),
        plot_test(an_idle_cpu_that_is_slow_to_start_reports_steal),
        plot_test(interrupts_take_the_cpu_from_its_holder),
        plot_test(interrupts_stall_a_running_thread_unless_they_are_sparse),
        plot_test(a_run_of_faults_is_one_stall_if_it_fills_its_stretch),
        plot_test(nothing_is_invented_across_a_loss),
        plot_test(a_loss_does_not_stall_a_sleeper),
        plot_test(preemption_by_nobody_is_unknown),
        plot_test(own_switches_alone_show_the_wait_but_not_who_ran),
        plot_test(shares_among_very_many_slices_are_exact_or_fairly_estimated),
        plot_test(a_quota_explains_only_the_time_that_it_held),
        plot_test(the_tracer_is_no_stall_and_gets_one_line),
        plot_test(advice_tells_a_victim_from_a_culprit_of_the_same_name),
        plot_test(a_nearby_sample_is_a_marked_guess_and_never_joins_a_syscall),
        plot_test(a_partial_stack_is_marked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
