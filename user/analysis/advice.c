#include "analysis/advice.h"

#include "analysis/frames.h"
#include "analysis/occupancy.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define HIGHEST_FAIR_PRIORITY 100

PRINTF_LIKE(2, 3) static void suggest(struct explanation *explanation, const char *format, ...)
{
    char *advice = explanation->advice;
    size_t length = strlen(advice);
    if (length)
        length += (size_t)snprintf(advice + length, ADVICE_BYTES - length, ", or ");
    if (length >= ADVICE_BYTES)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(advice + length, ADVICE_BYTES - length, format, args);
    va_end(args);
}

/* The largest of those that caused the same kind of delay as the root's. May be NULL. */
static const struct culprit *main_culprit(const struct explanation *explanation)
{
    vec_foreach(culprit, &explanation->blame.culprits)
        if (culprit->delay->cause == explanation->root->cause)
            return culprit;
    return NULL;
}

static void advise_on_cpu(struct explanation *explanation, const struct culprit *culprit)
{
    const struct evidence *evidence = &explanation->evidence;
    const struct thread *held = explanation->root->thread;
    if (!culprit)
        return;
    const bool is_sibling = culprit->thread->pid == held->pid;
    const bool has_way_out =
        evidence->idle_cpu != CPU_UNKNOWN || evidence->barred_idle_cpu != CPU_UNKNOWN;
    if (evidence->idle_cpu != CPU_UNKNOWN)
        suggest(explanation, "pin %s to CPU %u", held->name, evidence->idle_cpu);
    else if (has_way_out)
        suggest(explanation, "let %s use CPU %u", held->name, evidence->barred_idle_cpu);
    if (is_sibling && strcmp(culprit->thread->name, held->name) == 0) {
        suggest(explanation, "run fewer %s threads at once", held->name);
        return;
    }
    if (culprit->thread->is_kernel_thread)
        suggest(explanation, "keep %s off CPU %u, where %s ran", held->name, evidence->cpu,
                culprit->thread->name);
    else
        suggest(explanation, "move %s off CPU %u", culprit->thread->name, evidence->cpu);
    if (has_way_out)
        return;
    if (explanation->root->cause == CAUSE_RT_PREEMPTION) {
        if (culprit->priority > 0 && culprit->priority < REAL_TIME_PRIORITIES)
            suggest(explanation, "give %s a real-time priority above %d", held->name,
                    REAL_TIME_PRIORITIES - 1 - culprit->priority);
    } else if (evidence->priority > HIGHEST_FAIR_PRIORITY) {
        suggest(explanation, "raise %s's priority", held->name);
    }
}

static void advise_on_quota(struct explanation *explanation, const struct culprit *culprit)
{
    const struct throttle *throttle = explanation->evidence.throttle;
    suggest(explanation, "raise the quota above %s per %s", text_duration(throttle->quota_ns).text,
            text_duration(throttle->period_ns).text);
    if (!culprit)
        return;
    const char *function = frames_own_name(culprit->stack);
    if (culprit->thread->pid != explanation->root->thread->pid)
        suggest(explanation, "move %s to another cgroup", culprit->thread->name);
    else if (function)
        suggest(explanation, "spend less CPU time in %.100s", function);
}

static void advise_on_lock(struct explanation *explanation, const struct culprit *holder)
{
    if (!holder)
        return;
    const char *function = frames_own_name(holder->stack);
    if (function && !holder->thread->is_kernel_thread)
        suggest(explanation, "have %s hold the lock for less time in %.100s", holder->thread->name,
                function);
    else if (!holder->thread->is_kernel_thread)
        suggest(explanation, "have %s hold the lock for less time", holder->thread->name);
}

static void advise_on_disk(struct explanation *explanation)
{
    const char *name = explanation->root->thread->name;
    if (explanation->chain.count)
        suggest(explanation, "have %s do its I/O while no thread waits for it", name);
    else
        suggest(explanation, "move this I/O off %s", name);
    suggest(explanation, "use faster storage");
}

static void advise_on_faults(struct explanation *explanation)
{
    const struct evidence *evidence = &explanation->evidence;
    if (evidence->reclaims)
        suggest(explanation, "free some memory or raise its limit: the thread had to reclaim");
    else if (evidence->major_faults || explanation->root->interval->flags & INTERVAL_IO_WAIT)
        suggest(explanation, "read these pages in beforehand, and keep them with mlock");
    else if (evidence->faults)
        suggest(explanation, "reuse this memory, fault it in beforehand, or use huge pages");
}

static void advise_on_wakeup(struct explanation *explanation)
{
    if (is_most_of(explanation->evidence.steal_ns, explanation->root->stalled_ns))
        suggest(explanation, "ask for dedicated CPUs: the hypervisor ran something else");
}

void advise(struct explanation *explanation, const struct ledger *ledger)
{
    const struct evidence *evidence = &explanation->evidence;
    const struct culprit *culprit = main_culprit(explanation);
    explanation->advice[0] = '\0';
    switch (explanation->root->cause) {
    case CAUSE_CPU_CONTENTION:
    case CAUSE_RT_PREEMPTION:
        advise_on_cpu(explanation, culprit);
        break;
    case CAUSE_THROTTLED:
        advise_on_quota(explanation, culprit);
        break;
    case CAUSE_LOCK_WAIT:
        advise_on_lock(explanation, culprit);
        break;
    case CAUSE_DISK_IO:
        advise_on_disk(explanation);
        break;
    case CAUSE_PAGE_FAULTS:
        advise_on_faults(explanation);
        break;
    case CAUSE_INTERRUPTS:
        if (evidence->interrupts.count)
            suggest(explanation, "keep %s and %s on different CPUs",
                    evidence->interrupts.items[0].name, explanation->root->thread->name);
        break;
    case CAUSE_WAKEUP_LATENCY:
        advise_on_wakeup(explanation);
        break;
    default:
        break;
    }
    if (!*explanation->advice && !ledger->model->has_wakeups &&
        evidence->missing != MISSING_LOST_EVENTS)
        suggest(explanation, "record with hybridtrace --kernel");
}
