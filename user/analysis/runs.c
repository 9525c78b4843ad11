/*
 * Long times on a CPU. A run lasts from one wait for work, such as a poll or a sleep, to the next:
 * a stall does not end it. A syscall that computes for long is a run of its own.
 */
#include "analysis/index/kernel_frames.h"
#include "analysis/outliers.h"
#include "base/text.h"

/* So many ticks in polls and socket calls show an event loop. */
#define LEAST_LOOP_TICKS 3
/* The kernel's counts show nearly every round, so a gap this many times the median is real. */
#define COUNTED_GAP_FACTOR 6
/* By chance, one gap between those ticks in 2^24 is so many times as long as the median gap. */
#define SAMPLED_GAP_FACTOR 24

/* By `over_ns` it is known that the run does not go on. */
static void add_run(struct outliers *runs, uint64_t over_ns, struct outlier run)
{
    const struct analysis *analysis = runs->analysis;
    if (window_ns(run.window) < analysis->index.min_stall_ns ||
        !model_owns(analysis->index.model, over_ns))
        return;
    if (run.window.start_ns < run.thread->forgotten.until_ns) {
        run.window.start_ns = run.thread->forgotten.until_ns;
        run.ready_ns = 0;
    }
    run.duration_ns = state_times_within(run.thread, run.window).running_ns;
    if (run.duration_ns < analysis->index.min_stall_ns)
        return;
    /* A storm of faults or interrupts is already listed as a stall. */
    const struct stall *stall = stalls_main_within(&analysis->stalls, run.thread, run.window);
    if (stall && stall->was_running &&
        is_most_of(stall_share_ns(stall, run.window), run.duration_ns))
        return;
    run.place = place_of_ticks(run.thread, run.window);
    outliers_add(runs, &run);
}

/* When the wake-up began that led to running then; 0 if there was none. */
static uint64_t ready_ns_of(const struct thread *thread, uint64_t running_ns)
{
    const struct interval *run = thread_interval_at(thread, running_ns);
    if (!run || run == thread->intervals.items || run[-1].state != THREAD_RUNNABLE)
        return 0;
    const struct queue_wait wait = queue_wait_around(thread, run - 1);
    return wait.preempted ? 0 : wait.ready_ns;
}

static int compare_lengths(const void *left, const void *right)
{
    return compare_u64(window_ns(*(const struct window *)left),
                       window_ns(*(const struct window *)right));
}

/*
 * Where polls that do not sleep are not recorded, a saturated event loop looks like one long run.
 * Ticks follow its I/O or land in it, and only a gap between those that chance cannot explain is
 * a run.
 */
static void split_at_ticks(struct outliers *runs, const struct thread *thread, struct window awake,
                           bool ends_in_wait, uint64_t over_ns)
{
    VEC(struct window) gaps = {0};
    struct window gap = awake;
    bool has_ticks = false;
    size_t counted = 0;
    for (size_t i = vec_count_up_to(&thread->samples, time_ns, awake.start_ns);
         i < thread->samples.count && thread->samples.items[i].time_ns < awake.end_ns; i++) {
        const struct sample *tick = &thread->samples.items[i];
        has_ticks |= tick->kind == SAMPLE_TICK;
        counted += (tick->flags & SAMPLE_AFTER_IO) != 0;
        if (tick->flags & SAMPLE_AFTER_IO ||
            (tick->kind == SAMPLE_TICK &&
             index_stack_is(&runs->analysis->index, tick->kernel, kernel_serves_events))) {
            *vec_add(&gaps) = (struct window){gap.start_ns, tick->time_ns};
            gap.start_ns = tick->time_ns;
        }
    }
    *vec_add(&gaps) = gap;
    vec_sort(&gaps, compare_lengths);
    const uint64_t factor = 2 * counted >= gaps.count ? COUNTED_GAP_FACTOR : SAMPLED_GAP_FACTOR;
    const uint64_t least_ns =
        gaps.count > LEAST_LOOP_TICKS ? factor * window_ns(gaps.items[gaps.count / 2]) : 0;
    vec_foreach(each, &gaps)
        if (has_ticks && window_ns(*each) >= least_ns)
            add_run(runs, each->end_ns < awake.end_ns ? each->end_ns : over_ns,
                    (struct outlier){.thread = thread,
                                     .window = *each,
                                     .ready_ns = each->start_ns == awake.start_ns
                                                     ? ready_ns_of(thread, awake.start_ns)
                                                     : 0,
                                     .ends_in_wait = ends_in_wait || each->end_ns < awake.end_ns});
    vec_fini(&gaps);
}

static void split_at_syscalls(struct outliers *runs, const struct thread *thread,
                              struct window awake, bool ends_in_wait, uint64_t over_ns)
{
    const struct model_index *index = &runs->analysis->index;
    if (window_ns(awake) < index->min_stall_ns)
        return;
    uint64_t ready_ns = ready_ns_of(thread, awake.start_ns);
    if (index->model->has_waits_only) {
        split_at_ticks(runs, thread, awake, ends_in_wait, over_ns);
        return;
    }
    for (size_t i = vec_count_up_to(&thread->syscalls, end_ns, awake.start_ns);
         i < thread->syscalls.count && thread->syscalls.items[i].start_ns < awake.end_ns; i++) {
        const struct syscall *call = &thread->syscalls.items[i];
        const struct window inside = window_clip(syscall_window(call), awake);
        const bool is_long = window_ns(inside) >= index->min_stall_ns &&
                             state_times_within(thread, inside).running_ns >= index->min_stall_ns;
        if (!is_long && !(index_roles(index, call) & ROLE_POLL))
            continue;
        add_run(runs, is_long ? call->end_ns : inside.start_ns,
                (struct outlier){.thread = thread,
                                 .window = {awake.start_ns, inside.start_ns},
                                 .ready_ns = ready_ns,
                                 .ends_in_wait = !is_long});
        add_run(runs, call->end_ns,
                (struct outlier){
                    .thread = thread, .window = inside, .call = call, .ends_in_wait = true});
        /* The work that a poll was woken for begins as it returns. */
        ready_ns = !is_long && inside.start_ns == awake.start_ns ? ready_ns : 0;
        awake.start_ns = inside.end_ns;
    }
    add_run(
        runs, over_ns,
        (struct outlier){
            .thread = thread, .window = awake, .ready_ns = ready_ns, .ends_in_wait = ends_in_wait});
}

static void find_runs(struct outliers *runs, const struct thread *thread)
{
    const struct sleeps *sleeps = &runs->analysis->attributor.sleeps;
    const uint64_t min_stall_ns = runs->analysis->index.min_stall_ns;
    struct window awake = {0};
    vec_foreach(interval, &thread->intervals) {
        const bool is_asleep = state_is_blocked(interval->state);
        if (interval->state == THREAD_RUNNING) {
            awake.start_ns = awake.end_ns ? awake.start_ns : interval->start_ns;
            awake.end_ns = interval_end_ns(thread, interval);
        } else if (is_asleep ? sleep_need_in_passing(sleeps, thread, interval) != NEED_HELD
                             : interval->state != THREAD_RUNNABLE) {
            if (window_ns(awake) >= min_stall_ns)
                split_at_syscalls(runs, thread, awake, is_asleep,
                                  interval_end_ns(thread, interval));
            awake = (struct window){0};
        }
    }
    split_at_syscalls(runs, thread, awake, false, thread->end_ns);
}

static const struct finding *explain_run(struct analysis *analysis, const struct outlier *run)
{
    struct explainer *explainer = &analysis->explainer;
    const struct window busy = {run->ready_ns ? run->ready_ns : run->window.start_ns,
                                run->window.end_ns};
    const struct stall *stall = stalls_main_within(&analysis->stalls, run->thread, busy);
    struct finding *finding =
        explain_begin(explainer, run->thread, busy,
                      (struct attribute_options){.effort = EFFORT_FULL, .estimates_shares = true},
                      LIST_ALL_BUT_TRACER);
    const struct stack *caller = place_common_caller(run->thread, run->window, run->place);
    finding->window = run->window;
    finding->ready_ns = busy.start_ns;
    finding->duration_ns = run->duration_ns;
    finding->caller = caller ? caller->function->name : NULL;
    finding->longest_stall_ns = stall ? stall_share_ns(stall, busy) : 0;
    finding->began_earlier = thread_forgot_before(run->thread, run->window.start_ns);
    finding->is_endless = !run->ends_in_wait &&
                          (finding->began_earlier ||
                           is_most_of(window_ns(run->window), window_ns(analysis->report->window)));
    finding->remark = run->call ? "in one syscall" : "";
    if (analysis->index.model->has_waits_only)
        finding->remark = "unless it polled unseen";
    if (finding->stalled_ns > run->duration_ns / 10)
        finding->remark =
            arena_printf(&explainer->arena, "%s%swithin %s", finding->remark,
                         *finding->remark ? ", " : "", text_duration(window_ns(busy)).text);
    const struct code_place place =
        run->place.user ? run->place
                        : place_made_exact(&analysis->index, run->thread,
                                           run->window.start_ns + run->duration_ns / 2, run->place);
    explain_place(explainer, run->thread, place, run->call, "running in");
    if (!is_most_of(finding->longest_stall_ns, window_ns(busy)))
        explain_parts(explainer, 0, "stalled for");
    return analysis_keep_finding(analysis);
}

void runs_add(struct analysis *analysis)
{
    struct outliers runs = {.analysis = analysis, .groups = &analysis->report->runs};
    vec_foreach(thread, &analysis->index.covered)
        if (thread->is_target && !thread->is_tracer &&
            !thread_is_background(&analysis->index, thread))
            find_runs(&runs, thread);
    outliers_finish(&runs, explain_run);
}
