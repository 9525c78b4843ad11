/* A thread's intervals, read as waits and totals. */
#pragma once

#include "model/titles.h"
#include "report/finding.h"

/* An unbroken time of being runnable, on however many CPUs' queues. */
struct queue_wait {
    const struct thread *thread;
    uint64_t ready_ns; /* when its wake-up began; else start_ns */
    uint64_t start_ns;
    uint64_t end_ns;
    const struct interval *first; /* its intervals are [first, next) */
    const struct interval *next;
    uint16_t cpu; /* where it waited longest, or CPU_UNKNOWN */
    bool preempted;
};

static inline const struct interval *intervals_end(const struct thread *thread)
{
    return thread->intervals.items + thread->intervals.count;
}

static inline struct window interval_window(const struct thread *thread,
                                            const struct interval *interval)
{
    return (struct window){interval->start_ns, interval_end_ns(thread, interval)};
}

static inline struct window syscall_window(const struct syscall *call)
{
    return (struct window){call->start_ns, call->end_ns};
}

/* A sleep up to the start of its wake-up, where the wait for a CPU takes over. */
static inline struct window sleep_window(const struct thread *thread, const struct interval *sleep)
{
    return (struct window){sleep->start_ns,
                           sleep->woken_ns ? sleep->woken_ns : interval_end_ns(thread, sleep)};
}

/* For a running or runnable interval. A wait for a CPU begins with the wake-up that leads to it. */
static inline struct window interval_own_window(const struct thread *thread,
                                                const struct interval *interval)
{
    struct window window = interval_window(thread, interval);
    if (interval->state == THREAD_RUNNABLE && interval > thread->intervals.items &&
        state_is_blocked(interval[-1].state))
        window.start_ns = sleep_window(thread, interval - 1).end_ns;
    return window;
}

/* From the start of its wake-up. */
static inline struct window queue_wait_window(const struct queue_wait *wait)
{
    return (struct window){wait->ready_ns, wait->end_ns};
}

/* Borrows from the model. */
static inline struct report_task thread_task(const struct thread *thread)
{
    return (struct report_task){thread->pid,          thread->tid,     thread->name,
                                thread->owner->title, thread->service, thread->goes_by_title,
                                thread->shows_service};
}

/* With the title that its process had then. */
static inline struct report_task thread_task_within(const struct thread *thread,
                                                    struct window window)
{
    struct report_task task = thread_task(thread);
    task.title = thread_title_within(thread, window);
    return task;
}

/* They add up to the window; what lies outside the thread's life is unknown. */
struct state_times state_times_within(const struct thread *thread, struct window window);
/* With what a model of a series has forgotten. */
struct state_times state_times_of_life(const struct thread *thread);
/* The wait that this runnable interval is part of. */
struct queue_wait queue_wait_around(const struct thread *thread, const struct interval *runnable);
/* The end of a loss of scheduler events that reaches into the window; 0 if there is none. */
uint64_t loss_end_ns(const struct model *model, struct window window);
