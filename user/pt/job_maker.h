/*
 * Gathers runs, which come in time order, into jobs. A thread's job stays open until its batch is
 * used up, or until the thread has a run in another batch.
 */
#pragma once

#include "pt/pool.h"

struct thread_death {
    uint64_t time_ns;
    thread_id thread;
};

struct job_maker {
    struct build_job **open;         /* by thread */
    VEC(struct thread_death) deaths; /* that are still to come, the latest first */
};

void job_maker_init(struct job_maker *maker, const struct model *model);
void job_maker_fini(struct job_maker *maker);

/* The run must be a target's. */
void job_maker_add_run(struct job_maker *maker, struct pool *pool, struct batch *batch, size_t run);
void job_maker_end_batch(struct job_maker *maker, struct pool *pool, const struct batch *batch);
/* The thread is not expected to have more runs. */
void job_maker_end_thread(struct job_maker *maker, struct pool *pool, thread_id thread);
