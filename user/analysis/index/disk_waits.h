/* What the recorded requests say about one sleep for I/O. Each call does a bounded amount of work.
 */
#pragma once

#include "analysis/index/index.h"

struct disk_wait {
    const struct model_index *index;
    const struct thread *thread;
    struct window window;
    const struct thread *helper; /* the kernel thread that ended it, such as a journal's; or NULL */
    const struct disk *disk;     /* NULL if no request or limit shows which it was */
    const struct disk_request *request; /* the one that shows it, or NULL */
    bool is_limited; /* a limit has held it lately, so a kworker may be submitting its requests */
};

/* `window` lies within the sleep. */
struct disk_wait disk_wait_of(const struct model_index *index, const struct thread *thread,
                              const struct interval *sleep, struct window window);

struct disk_times {
    uint64_t service_ns; /* the device had one of the waiter's requests */
    uint64_t queue_ns;   /* it had none, and the kernel held some back */
};

/* `sleep` is the one that the wait was made from. */
struct disk_times disk_wait_times(const struct disk_wait *wait, const struct interval *sleep);

/*
 * Goes through the work that the disk did during a wait: the requests in flight and, if the wait
 * was for a flush, the writes that went into the device's cache since the one before. Beyond
 * `limit` requests it looks at that many, each standing for its neighbours.
 */
struct disk_walk {
    const struct disk_request *request; /* the one at hand, and what it stands for: */
    uint64_t count;
    uint64_t size_bytes;
    uint64_t busy_ns; /* the most of the wait that it can explain */
    bool is_own;      /* the waiter's, or made for it */

    const struct disk_wait *wait;
    size_t first;
    size_t total;
    size_t steps;
    size_t step;
};

/* The wait must have a disk, and is borrowed. */
struct disk_walk disk_walk_start(const struct disk_wait *wait, size_t limit);
bool disk_walk_next(struct disk_walk *walk);
