#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define BACKGROUND_NICE 10

size_t threads_for_jobs(uint32_t jobs)
{
    cpu_set_t allowed;
    if (jobs)
        return jobs;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (size_t)CPU_COUNT(&allowed);
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

bool thread_start(pthread_t *thread, void *(*work)(void *context), void *context)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    const bool started = pthread_create(thread, NULL, work, context) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
}

void thread_become_background(void)
{
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    if (getpriority(PRIO_PROCESS, 0) < BACKGROUND_NICE)
        setpriority(PRIO_PROCESS, 0, BACKGROUND_NICE);
}

bool thread_leave_idle(void)
{
    return sched_getscheduler(0) == SCHED_IDLE &&
           sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0;
}

void thread_resume_idle(bool was_idle)
{
    if (was_idle && sched_getscheduler(0) == SCHED_BATCH)
        sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
}
