/*
 * Pairs each thread's syscall entries and exits. By thread alone: sigreturn loses its number.
 * A recording of waits has neither, and a call then spans the waits that were seen in it.
 */
#include "model/build_state.h"

#include <string.h>

#define X32_SYSCALL_BIT (UINT32_C(1) << 30)
#define WAITS_ONLY_FLAGS (SYSCALL_WAITS_ONLY | SYSCALL_UNFINISHED)

enum {
    X86_64_CLONE = 56,
    X86_64_FORK = 57,
    X86_64_VFORK = 58,
    X86_64_EXECVE = 59,
    X86_64_EXECVEAT = 322,
    X32_EXECVE = 520,
    X32_EXECVEAT = 545,
    I386_FORK = 2,
    I386_EXECVE = 11,
    I386_CLONE = 120,
    I386_VFORK = 190,
    I386_EXECVEAT = 358,
    ANY_CLONE3 = 435,
};

static bool is_clone(uint8_t abi, uint32_t number)
{
    number &= ~X32_SYSCALL_BIT;
    if (number == ANY_CLONE3)
        return true;
    if (abi == ABI_I386)
        return number == I386_FORK || number == I386_CLONE || number == I386_VFORK;
    return number == X86_64_CLONE || number == X86_64_FORK || number == X86_64_VFORK;
}

const struct syscall *syscalls_open_call(const struct track *track)
{
    return track->phase == PHASE_INSIDE ? vec_last(&track->thread.syscalls) : NULL;
}

bool syscalls_in_exec(const struct track *track)
{
    const struct syscall *call = syscalls_open_call(track);
    if (!call)
        return false;
    if (call->abi == ABI_I386)
        return call->number == I386_EXECVE || call->number == I386_EXECVEAT;
    return call->number == X86_64_EXECVE || call->number == X86_64_EXECVEAT ||
           call->number == (X32_SYSCALL_BIT | X32_EXECVE) ||
           call->number == (X32_SYSCALL_BIT | X32_EXECVEAT);
}

void syscalls_abandon(struct track *track, uint64_t at_ns)
{
    if (track->phase == PHASE_INSIDE || track->phase == PHASE_WAITING) {
        struct syscall *call = vec_last(&track->thread.syscalls);
        call->end_ns = max_u64(at_ns, call->start_ns);
        call->flags |= SYSCALL_UNFINISHED;
        track->thread.syscalls.count -=
            call->end_ns == call->start_ns && (call->flags & SYSCALL_OPEN_START);
    }
    track->phase = PHASE_UNKNOWN;
}

/* NULL for the idle task, which makes no calls. */
static struct track *find_caller(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_current(builder, event->tid, event->cpu);
    if (track_is_idle(track))
        return NULL;
    scheduling_seen_running(builder, track, event->cpu);
    track->renamed_ns = 0;
    track->early_waking.time_ns = 0; /* it did not go to sleep after all */
    return track;
}

static uint8_t known_abi(uint8_t abi)
{
    return abi == ABI_I386 ? ABI_I386 : ABI_X86_64;
}

/* The end of its last call, which for an open one is the entry; else the thread's start. */
static uint64_t last_call_ns(const struct thread *thread)
{
    return thread->syscalls.count ? vec_last(&thread->syscalls)->end_ns : thread->start_ns;
}

/*
 * While a task lies preempted in the BPF program for entries, or in that for exits, the kernel
 * skips that program for all others on its CPU. So a sched slice shows all of its entries or none,
 * and likewise its exits. A sleep that ends a slice with an entry is therefore within the last call
 * seen to begin, and one that precedes a slice with an exit is within the first call seen to end.
 */

static bool may_have_skipped_calls(const struct model_builder *builder, const struct track *track)
{
    return UNLIKELY(builder->syscalls_lost_until_ns) &&
           last_call_ns(&track->thread) <= builder->syscalls_lost_until_ns;
}

/* The sleep that ends the sched slice of `at_ns`, if there is one and it has ended. */
static const struct interval *sleep_after_slice(const struct thread *thread, uint64_t at_ns)
{
    const size_t next = vec_count_up_to(&thread->intervals, start_ns, at_ns);
    return next + 1 < thread->intervals.count &&
                   thread->intervals.items[next].state == THREAD_SLEEPING
               ? &thread->intervals.items[next]
               : NULL;
}

/* The sleep that precedes the current sched slice, or NULL. */
static const struct interval *sleep_before_slice(const struct thread *thread)
{
    size_t end = sub_or_zero(thread->intervals.count, 1);
    while (end && thread->intervals.items[end - 1].state == THREAD_RUNNABLE)
        end--;
    return end && thread->intervals.items[end - 1].state == THREAD_SLEEPING
               ? &thread->intervals.items[end - 1]
               : NULL;
}

/* Whether no other call can lie between the open call's entry and an exit that comes now. */
static bool surely_returns_now(const struct thread *thread)
{
    const uint64_t entry_ns = vec_last(&thread->syscalls)->start_ns;
    const struct interval *sleep = sleep_after_slice(thread, entry_ns);
    return sleep ? sleep == sleep_before_slice(thread)
                 : !thread->intervals.count || vec_last(&thread->intervals)->start_ns <= entry_ns;
}

/* Ends the open call, whose exit may have been skipped, where it was last known to go on. */
static void abandon_after_sleep(struct track *track)
{
    const struct thread *thread = &track->thread;
    const struct interval *sleep = sleep_after_slice(thread, vec_last(&thread->syscalls)->start_ns);
    syscalls_abandon(track, sleep ? sleep[1].start_ns : 0);
}

void syscalls_enter(struct model_builder *builder, const struct event *event)
{
    struct track *track = find_caller(builder, event);
    if (!track)
        return;
    if (track->phase == PHASE_INSIDE && may_have_skipped_calls(builder, track))
        abandon_after_sleep(track);
    /* Nothing tells when a call whose exit is missing ended, so it is given no length. */
    syscalls_abandon(track, 0);
    struct syscall *call = vec_add(&track->thread.syscalls);
    *call = (struct syscall){
        .start_ns = builder->now_ns,
        .end_ns = builder->now_ns,
        .number = event->enter.number,
        .abi = known_abi(event->enter.abi),
        .flags = builder->in_scene ? SYSCALL_OPEN_START : 0,
    };
    if (!builder->in_scene)
        memcpy(call->args, event->enter.args, sizeof(call->args));
    track->phase = PHASE_INSIDE;
}

void syscalls_snapshot(struct track *track, const struct event *event)
{
    if (!event->task.syscall_plus_one || track->phase != PHASE_UNKNOWN ||
        track->thread.syscalls.count || !state_is_blocked(track->state))
        return;
    const bool waits_only = event->task.flags & TASK_WAITS_ONLY;
    *vec_add(&track->thread.syscalls) = (struct syscall){
        .start_ns = track->thread.start_ns,
        .end_ns = track->thread.start_ns,
        .number = event->task.syscall_plus_one - 1,
        .abi = known_abi(event->task.syscall_abi),
        .flags = SYSCALL_OPEN_START | (waits_only ? WAITS_ONLY_FLAGS : 0),
    };
    track->phase = waits_only ? PHASE_WAITING : PHASE_INSIDE;
}

void syscalls_wait(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_current(builder, event->tid, event->cpu);
    if (track_is_idle(track))
        return;
    builder->model->has_waits_only = true;
    losses_settle(builder, track);
    struct thread *thread = &track->thread;
    if (!event->enter.is_continued || track->phase != PHASE_RESUMED ||
        vec_last(&thread->syscalls)->number != event->enter.number) {
        syscalls_abandon(track, 0);
        if (builder->in_scene)
            thread->syscalls.count = 0;
        struct syscall *call = vec_add(&thread->syscalls);
        *call = (struct syscall){
            .start_ns = builder->now_ns,
            .end_ns = builder->now_ns,
            .number = event->enter.number,
            .abi = known_abi(event->enter.abi),
            .flags = WAITS_ONLY_FLAGS | (track->has_woken ? SYSCALL_AFTER_WAKING : 0),
        };
        memcpy(call->args, event->enter.args, sizeof(call->args));
    }
    track->has_woken = false;
    track->phase = PHASE_WAITING;
}

void syscalls_resume(struct track *track, uint64_t at_ns)
{
    if (track->phase != PHASE_WAITING)
        return;
    struct syscall *call = vec_last(&track->thread.syscalls);
    call->end_ns = max_u64(at_ns, call->start_ns);
    const bool is_empty = call->end_ns == call->start_ns;
    track->thread.syscalls.count -= is_empty;
    track->phase = is_empty ? PHASE_UNKNOWN : PHASE_RESUMED;
}

/* Since when a call whose entry we lack has certainly been in progress. */
static uint64_t unseen_entry_ns(const struct model_builder *builder, const struct track *track)
{
    const struct thread *thread = &track->thread;
    /* A call that seccomp denies has an exit and nothing else. */
    if (track->phase != PHASE_UNKNOWN)
        return builder->now_ns;
    return min_u64(max_u64(last_call_ns(thread), losses_end_ns(builder)), builder->now_ns);
}

/* The same where the entry may have been skipped. */
static uint64_t skipped_entry_ns(const struct model_builder *builder, const struct thread *thread)
{
    const struct interval *sleep = sleep_before_slice(thread);
    return sleep && sleep->start_ns >= last_call_ns(thread) ? sleep->start_ns : builder->now_ns;
}

static bool is_return_of_child(const struct track *track, const struct event *event)
{
    return event->exit.result == 0 &&
           (track->phase == PHASE_NEWBORN || is_clone(event->exit.abi, event->exit.number));
}

void syscalls_exit(struct model_builder *builder, const struct event *event)
{
    struct track *track = find_caller(builder, event);
    if (!track)
        return;
    struct thread *thread = &track->thread;
    const bool is_in_doubt = may_have_skipped_calls(builder, track);
    if (is_in_doubt && track->phase == PHASE_INSIDE && !surely_returns_now(thread))
        abandon_after_sleep(track);
    if (builder->in_scene) {
        thread->syscalls.count = 0;
    } else if (track->phase == PHASE_INSIDE) {
        vec_last(&thread->syscalls)->end_ns = builder->now_ns;
        vec_last(&thread->syscalls)->result = event->exit.result;
    } else if (!is_return_of_child(track, event)) {
        const struct syscall call = {
            .start_ns =
                is_in_doubt ? skipped_entry_ns(builder, thread) : unseen_entry_ns(builder, track),
            .end_ns = builder->now_ns,
            .result = event->exit.result,
            .number = event->exit.number,
            .abi = known_abi(event->exit.abi),
            .flags = SYSCALL_OPEN_START,
        };
        *vec_add(&thread->syscalls) = call;
    }
    track->phase = PHASE_OUTSIDE;
}
