/*
 * Orders a change to inherited perf events against the threads that a process is creating.
 *
 * A clone reads each event's state under the lock of its creator's perf context, and joins the
 * event's list later. An ioctl on the event takes the lock of the context that it was opened in,
 * which need not be the creator's: threads with equal events swap contexts at a switch. So a new
 * thread can miss the ioctl, and then hand its stale context to its creator and all later threads.
 *
 * An event that is not inherited keeps a context with its thread, and gives us that lock.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#include <linux/perf_event.h>

struct clone_fence {
    VEC(int) fds;
    struct map tids; /* all that were ever added */
};

/* Adds the new threads of `pid`, as far as descriptors last, for events like `attr`. */
void clone_fence_add(struct clone_fence *fence, uint32_t pid, const struct perf_event_attr *attr);
/* Returns when the clones that those threads have under way have copied their events. */
void clone_fence_wait(const struct clone_fence *fence);
void clone_fence_close(struct clone_fence *fence);
