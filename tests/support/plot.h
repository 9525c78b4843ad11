/*
 * Scheduling stories for the analysis, told in microseconds and in any order:
 *
 *     plot_target(plot, 7, "worker");
 *     plot_run(plot, 0, 0, 7);
 *     plot_switch(plot, 1000, 0, THREAD_RUNNABLE, 9);
 *     const struct report *report = plot_report(plot, 5000);
 */
#pragma once

#include "tests/support/events.h"
#include "tests/support/properties.h"
#include "tests/support/unit.h"

#define PLOT_CPUS 4
/* The model's time for so many microseconds into the story. */
#define AT(us) (NS_PER_S + (us)*NS_PER_US)
#define US(us) ((us)*NS_PER_US)

struct plot {
    VEC(struct event) events;
    uint32_t holders[PLOT_CPUS]; /* as of the last switch that was told */
    struct function_table *functions;
    struct stack_table stacks;
    struct report_options options;
    struct model *model;
    struct report *report;
    char *text;
};

int plot_set_up(void **state);
int plot_tear_down(void **state);
#define plot_test(test) cmocka_unit_test_setup_teardown(test, plot_set_up, plot_tear_down)

/* Those that give an event let the caller adjust it, until the next is added. */
struct event *plot_add(struct plot *plot, struct event event);
struct event *plot_event(struct plot *plot, enum event_kind kind, uint64_t at_us, uint16_t cpu,
                         uint32_t tid);
/* Targets share one process; any other task is its own. */
struct event *plot_target(struct plot *plot, uint32_t tid, const char *name);
struct event *plot_task(struct plot *plot, uint32_t tid, const char *name);
/* The CPU's holder is left in `state`. Tell each CPU's switches in order. */
struct event *plot_switch(struct plot *plot, uint64_t at_us, uint16_t cpu, enum thread_state state,
                          uint32_t next_tid);
struct event *plot_run(struct plot *plot, uint64_t at_us, uint16_t cpu, uint32_t tid);
struct event *plot_sleep(struct plot *plot, uint64_t at_us, uint16_t cpu);
/* Queues `tid` for `cpu`. The waker is whoever holds `waker_cpu`. Gives the waking event. */
struct event *plot_wake(struct plot *plot, uint64_t at_us, uint32_t tid, uint16_t cpu,
                        uint16_t waker_cpu);
/* The same from an interrupt on `cpu`. */
void plot_wake_from(struct plot *plot, uint64_t at_us, uint32_t tid, uint16_t cpu,
                    enum context_kind context);
/* Tell a call before the switches within it, and its return after them. */
struct event *plot_enter(struct plot *plot, uint64_t at_us, uint16_t cpu, const char *syscall);
void plot_return(struct plot *plot, uint64_t at_us, uint16_t cpu);
/* Stacks are like "inner<outer", or NULL. The thread holds `cpu` at `told_us`. */
void plot_sample(struct plot *plot, enum sample_kind kind, uint64_t at_us, uint64_t told_us,
                 uint16_t cpu, const char *user, const char *kernel);
void plot_tick(struct plot *plot, uint64_t at_us, uint16_t cpu, const char *user);
struct event *plot_burst(struct plot *plot, enum event_kind kind, uint64_t start_us,
                         uint64_t end_us, uint64_t busy_us, uint16_t cpu);
const struct stack *plot_stack(struct plot *plot, const char *frames);

/* The model of the events from `from_us` to `end_us`, which the caller frees. */
struct model *plot_model(const struct plot *plot, uint64_t from_us, uint64_t end_us);
const struct report *plot_report(struct plot *plot, uint64_t end_us);
/* The longest stall of that thread; NULL if it has none. */
const struct finding *plot_stall(const struct plot *plot, uint32_t tid);
/* The text report, which must fit 100 columns. */
const char *plot_text(struct plot *plot);
const char *plot_json(struct plot *plot);
const char *plot_folded(struct plot *plot);
/*
 * Removes the profile from the report. Parts of a story that are recordings of their own have only
 * its totals in common with the whole, since their edges cut waits, and their ticks differ in
 * worth.
 */
struct profile_totals plot_take_profile(struct plot *plot);

void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);
/* Gives the thread's longest stall, which must be as described. */
const struct finding *assert_stall(const struct plot *plot, uint32_t tid, const char *cause,
                                   uint64_t start_us, uint64_t duration_us);
void assert_part(const struct finding *finding, size_t rank, const char *cause,
                 const char *root_cause, uint64_t share_us);
/* `function` is NULL for no stack. */
void assert_culprit(const struct finding *stall, size_t rank, uint32_t tid, uint64_t share_us,
                    const char *function);
/* The stall must have that key. */
const struct report_fact *fact_of(const struct finding *stall, const char *key);
