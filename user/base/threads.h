/* Background threads. */
#pragma once

#include "base/util.h"

#include <pthread.h>

/* `jobs`, or for 0 the number of CPUs that this process may use. */
size_t threads_for_jobs(uint32_t jobs);

/*
 * With every signal blocked: the caller's handlers stay its own, and SIGPIPE becomes EPIPE. False
 * if the system has no thread to give, and the caller has to do the work itself.
 */
bool thread_start(pthread_t *thread, void *(*work)(void *context), void *context);

/*
 * Makes the calling thread give way to others, for good: it never preempts one, and gets a tenth of
 * a CPU that it has to share, so that its work still ends on a saturated machine. The threads and
 * processes that it creates inherit this. Best effort.
 */
void thread_become_background(void);

/*
 * Put these around a call that holds a lock of another process, as reading its memory or its
 * mappings does. At SCHED_IDLE, we could be preempted with that lock for a long time.
 */
bool thread_leave_idle(void);
void thread_resume_idle(bool was_idle);
