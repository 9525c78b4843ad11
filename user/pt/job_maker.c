#include "pt/job_maker.h"

/* Far more than PT's time can be off. */
#define DEATH_SLACK_NS NS_PER_MS

static int compare_deaths(const void *left, const void *right)
{
    const struct thread_death *a = left, *b = right;
    const int order = compare_u64(b->time_ns, a->time_ns);
    return order ? order : compare_u64(b->thread, a->thread);
}

void job_maker_init(struct job_maker *maker, const struct model *model)
{
    *maker = (struct job_maker){.open = xcalloc(model->threads.count, sizeof(*maker->open))};
    for (thread_id id = 0; id < model->threads.count; id++) {
        const struct thread *thread = &model->threads.items[id];
        if (thread->is_target && thread->died)
            *vec_add(&maker->deaths) = (struct thread_death){thread->end_ns, id};
    }
    vec_sort(&maker->deaths, compare_deaths);
}

void job_maker_fini(struct job_maker *maker)
{
    free(maker->open);
    vec_fini(&maker->deaths);
}

static struct build_job *job_new(thread_id thread, struct batch *batch)
{
    struct build_job *job = xmalloc(sizeof(*job));
    *job = (struct build_job){.thread = thread, .batch = batch};
    return job;
}

static void close_job(struct job_maker *maker, struct pool *pool, thread_id thread)
{
    if (maker->open[thread])
        pool_add_job(pool, maker->open[thread]);
    maker->open[thread] = NULL;
}

void job_maker_end_thread(struct job_maker *maker, struct pool *pool, thread_id thread)
{
    close_job(maker, pool, thread);
    pool_add_job(pool, job_new(thread, NULL));
}

void job_maker_add_run(struct job_maker *maker, struct pool *pool, struct batch *batch, size_t run)
{
    const struct branch_run *added = &batch->list.runs.items[run];
    while (maker->deaths.count &&
           vec_last(&maker->deaths)->time_ns + DEATH_SLACK_NS < added->order_ns)
        job_maker_end_thread(maker, pool, maker->deaths.items[--maker->deaths.count].thread);
    struct build_job **job = &maker->open[added->thread];
    if (!*job || (*job)->batch != batch) {
        close_job(maker, pool, added->thread);
        *job = job_new(added->thread, batch);
    }
    *vec_add(&(*job)->runs) = run;
}

void job_maker_end_batch(struct job_maker *maker, struct pool *pool, const struct batch *batch)
{
    vec_foreach(run, &batch->list.runs)
        if (run->thread != THREAD_NONE && maker->open[run->thread] &&
            maker->open[run->thread]->batch == batch)
            close_job(maker, pool, run->thread);
}
