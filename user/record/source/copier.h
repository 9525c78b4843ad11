/*
 * The recorder's thread of high priority. All it does is to copy filling rings into memory, and to
 * see that the worker is not starved for long. The worker is the thread that drains the sources,
 * and so unwinds, encodes and compresses; it runs when no one else wants the CPU.
 *
 * Every function here is for the worker.
 */
#pragma once

#include "base/error.h"
#include "base/spool.h"

#include <sched.h>

struct copier;

/*
 * The copier takes over the waiting on `epoll_fd`. A descriptor there that is no ring of
 * copier_add, such as a trigger's, gets the worker the CPU at once.
 */
struct copier *copier_new(int epoll_fd);
/* Stops it first. The spools must not be read afterwards. */
void copier_free(struct copier *copier);

struct copied_ring {
    struct spool *spool; /* must stay in place until copier_stop or copier_remove */
    int fd;              /* the `data.fd` with which its filling ends the wait; or -1 */
    bool is_rationed;    /* copy at most one ring's worth in each 50 ms */
};

/* Without a copier, as in a test, the ring is just read. */
void copier_add(struct copier *copier, struct copied_ring ring);
void copier_remove(struct copier *copier, const struct spool *spool);

/*
 * From now on the copier sets the calling thread's priority and CPUs, which whatever that thread
 * creates would inherit. `is_urgent` is for a worker with a ring that cannot be copied for it: it
 * gets a high priority, and still gives way.
 */
int copier_start(struct copier *copier, bool is_urgent, struct error *error);
/* Gives the worker back its own priority and CPUs. What was copied can still be read. */
void copier_stop(struct copier *copier);

/* Ends a round of work, and waits for data, for `until_ns`, or for `longest_ns` at most. */
void copier_wait(struct copier *copier, uint64_t until_ns, uint64_t longest_ns);
/* Gives the worker its own priority until its next wait, or until copier_relax. */
void copier_hurry(struct copier *copier);
/* For the next 100 ms, a starved worker gets its priority back ten times as soon. Accepts NULL. */
void copier_expect_early_work(struct copier *copier);
/* Begins a round of work at the low priority, without waiting. */
void copier_relax(struct copier *copier);
/* Keeps the worker to these CPUs, except when it is starved there. */
void copier_prefer_cpus(struct copier *copier, const cpu_set_t *cpus);
/* Call it often during long work, which it cuts into short slices. Accepts NULL. */
void copier_give_way(struct copier *copier);
