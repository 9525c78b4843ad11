/*
 * A pass over each target joins the pieces of time in which it may have been held up: those that
 * touch, those within one syscall that blocked, and those that their cause says belong together.
 * `attribute` then says how much of each such window was a stall. No part needs a majority, so
 * making one longer never makes the stall shorter.
 */
#include "analysis/stalls.h"

#include "runtimes/frames.h"

#define TURN_INTERVALS 16

struct stall_search {
    struct stalls *stalls;
    struct breakdown *breakdown;
    const struct stall_visitor *visitor;
    const struct attributor *attributor;
    const struct thread *thread;
    uint64_t least_ns;    /* a shorter window is not worth a look */
    struct window open;   /* the pieces joined so far */
    struct segment last;  /* the last of them that has a cause; else its `thread` is NULL */
    uint64_t call_end_ns; /* of the syscall in which one of them blocked */
    uint64_t over_ns;     /* by when no piece could join any of its windows so far */
    struct path own;
};

/* The interval before the thread's turn on or for a CPU at that time; NULL if that is far back. */
static const struct interval *interval_before_turn(const struct thread *thread, uint64_t time_ns)
{
    const struct interval *interval = thread_interval_at(thread, time_ns);
    for (uint32_t steps = 0;
         interval && (interval->state == THREAD_RUNNING || interval->state == THREAD_RUNNABLE);
         steps++)
        interval =
            interval > thread->intervals.items && steps < TURN_INTERVALS ? interval - 1 : NULL;
    return interval;
}

/* A runtime's own thread has woken on its timer, and nothing of the application's waits for it. */
static bool is_housekeeping(const struct stall_search *search, struct window window)
{
    const struct thread *thread = search->thread;
    const struct interval *sleep =
        thread->samples.count ? interval_before_turn(thread, window.start_ns - 1) : NULL;
    return sleep && sleep->state == THREAD_SLEEPING &&
           sleep_class_of(&search->attributor->sleeps, thread, sleep).cause == CAUSE_TIMER &&
           index_stack_is(search->attributor->index, place_sampled_at_wait(thread, sleep).user,
                          frames_are_housekeeping);
}

static void look_into(struct stall_search *search, struct window window)
{
    struct breakdown *breakdown = search->breakdown;
    search->over_ns = max_u64(search->over_ns, max_u64(window.end_ns, search->call_end_ns));
    const bool is_owned = model_owns(search->attributor->index->model, search->over_ns);
    breakdown_find_parts(breakdown, search->thread, window,
                         (struct attribute_options){.effort = EFFORT_BRIEF});
    search->stalls->tracer_ns += is_owned ? breakdown->tracer_ns : 0;
    if (breakdown->stalled_ns < search->attributor->index->min_stall_ns ||
        is_housekeeping(search, window))
        return;
    breakdown_find_culprits(breakdown);
    const struct segment *own = breakdown_own_segment(breakdown, breakdown_main_stall(breakdown));
    *vec_add(search->stalls) = (struct stall){search->thread,
                                              window,
                                              breakdown->stalled,
                                              breakdown->stalled_ns,
                                              own->interval->state == THREAD_RUNNING,
                                              is_owned};
    if (is_owned)
        search->visitor->visit(search->visitor->context, search->stalls->count - 1, breakdown);
}

static inline void close_window(struct stall_search *search)
{
    if (window_ns(search->open) >= search->least_ns &&
        !thread_was_absent(search->thread, search->open))
        look_into(search, search->open);
    search->open = (struct window){0};
    search->last.thread = NULL;
    search->call_end_ns = 0;
}

static inline void add_window(struct stall_search *search, struct window window)
{
    if (window.start_ns > search->open.end_ns && window.start_ns >= search->call_end_ns)
        close_window(search);
    search->open = window_ns(search->open) ? window_hull(search->open, window) : window;
}

static void add_segment(struct stall_search *search, const struct segment *segment)
{
    const struct cause_rules *rules = cause_table[segment->cause];
    if (search->last.thread && search->last.cause == segment->cause && rules->continues &&
        rules->continues(search->attributor->index, &search->last, segment))
        search->open.end_ns = segment->window.start_ns;
    add_window(search, segment->window);
    search->last = *segment;
}

static void add_sleep(struct stall_search *search, const struct interval *interval)
{
    const struct thread *thread = search->thread;
    if (sleep_need_in_passing(&search->attributor->sleeps, thread, interval) == NEED_NONE) {
        close_window(search);
        return;
    }
    const struct sleep_class class = sleep_class_of(&search->attributor->sleeps, thread, interval);
    const struct window window = sleep_window(thread, interval);
    if (class.need == NEED_HELD) {
        add_segment(search, &(struct segment){.window = window,
                                              .thread = thread,
                                              .interval = interval,
                                              .cause = class.cause});
        const struct syscall *call = thread_syscall_at(thread, interval->start_ns);
        search->call_end_ns = call ? call->end_ns : 0;
        return;
    }
    close_window(search);
    if (class.has_waker && window_ns(window) >= search->attributor->index->min_piece_ns)
        add_window(search, window);
}

/* Faults, interrupts, spinning and its runtime stall a thread on its CPU; so may lost events. */
static void add_own_stalls(struct stall_search *search, struct window window)
{
    attribute(search->attributor, search->thread, window,
              (struct attribute_options){.effort = EFFORT_BRIEF}, &search->own);
    vec_foreach(segment, &search->own.segments)
        if (segment->is_stall)
            add_segment(search, segment);
}

static void search_thread(struct stall_search *search)
{
    const struct model_index *index = search->attributor->index;
    const struct thread *thread = search->thread;
    vec_foreach(interval, &thread->intervals) {
        const struct window window = interval_own_window(thread, interval);
        if (interval->state == THREAD_RUNNABLE) {
            add_window(search, window);
        } else if (state_is_blocked(interval->state)) {
            add_sleep(search, interval);
        } else if (interval->flags & INTERVAL_LOST || index_faults(index, thread)->count ||
                   index_spins(index, thread)->count || index_paused(index, thread)->count ||
                   (window_ns(window) >= index->min_piece_ns &&
                    index_cpu(index, interval->cpu)->interrupts.count)) {
            add_own_stalls(search, window);
        }
    }
    close_window(search);
}

void stalls_find(struct stalls *stalls, struct breakdown *breakdown,
                 const struct stall_visitor *visitor)
{
    const struct model_index *index = breakdown->attributor->index;
    struct stall_search search = {.stalls = stalls,
                                  .breakdown = breakdown,
                                  .visitor = visitor,
                                  .attributor = breakdown->attributor,
                                  .least_ns = index->min_stall_ns};
    /* The tracer's share is counted from shorter waits on than the report lists. */
    vec_foreach(thread, &index->model->threads)
        if (thread->is_tracer)
            search.least_ns = index->min_piece_ns;
    vec_foreach(thread, &index->covered) {
        search.thread = thread;
        search.over_ns = 0;
        if (thread->is_target && !thread->is_tracer && !thread_is_background(index, thread))
            search_thread(&search);
    }
    path_fini(&search.own);
}

const struct stall *stalls_main_within(const struct stalls *stalls, const struct thread *thread,
                                       struct window window)
{
    size_t first = 0;
    for (size_t end = stalls->count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        const struct stall *stall = &stalls->items[middle];
        if (stall->thread < thread ||
            (stall->thread == thread && stall->window.end_ns <= window.start_ns))
            first = middle + 1;
        else
            end = middle;
    }
    const struct stall *main = NULL;
    for (size_t i = first; i < stalls->count && stalls->items[i].thread == thread &&
                           stalls->items[i].window.start_ns < window.end_ns;
         i++)
        if (!main || stall_share_ns(&stalls->items[i], window) > stall_share_ns(main, window))
            main = &stalls->items[i];
    return main;
}
