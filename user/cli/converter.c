#include "cli/converter.h"

#include "base/threads.h"
#include "cli/disk_budget.h"
#include "record/flight_recorder.h"
#include "record/placement.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/eventfd.h>

/* With so many unconverted, a snapshot is saved only if it is worse than all of them. */
#define BACKLOG_LIMIT 4

struct queued_take {
    struct take *take;
    uint64_t severity;
};

struct converter {
    const struct target *target;
    struct console *console;
    const struct stop_request *stop;
    pthread_t thread;

    /* The thread's, until it has ended. */
    struct disk_budget budget;
    int result;
    struct error error;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    VEC(struct queued_take) backlog; /* the first is being converted */
    uint64_t least_severity;         /* that the budget has room for */
    bool is_finishing;
};

static void count_against_budget(struct converter *converter, struct queued_take job)
{
    const struct take *take = job.take;
    struct written_snapshot written = {
        .number = take->number,
        .severity = job.severity,
        .must_stay = job.severity >= SEVERITY_REQUEST,
        .files = {take->results.timeline, take->capture.is_temporary ? NULL : take->capture.file},
    };
    for (size_t i = 0; i < REPORT_OUTPUTS; i++)
        written.files[2 + i] = take->results.reports[i];
    disk_budget_add(&converter->budget, &written);
}

/* Gives whether it succeeded. */
static bool convert(struct converter *converter, struct queued_take job)
{
    struct error error;
    const int result = take_convert(job.take, converter->console, &error);
    if (!result) {
        count_against_budget(converter, job);
    } else if (converter->result) {
        notify(&converter->console->notifier, "%s", error.message);
    } else {
        converter->result = result;
        converter->error = error;
        eventfd_write(converter->stop->fd, 1);
    }
    take_free(job.take);
    malloc_trim(0);
    return result == 0;
}

/* False once there will be no more. */
static bool await_job(struct converter *converter, struct queued_take *job)
{
    pthread_mutex_lock(&converter->lock);
    while (!converter->backlog.count && !converter->is_finishing)
        pthread_cond_wait(&converter->changed, &converter->lock);
    const bool has_job = converter->backlog.count > 0;
    if (has_job)
        *job = converter->backlog.items[0];
    pthread_mutex_unlock(&converter->lock);
    return has_job;
}

static void end_job(struct converter *converter)
{
    const uint64_t least_severity = disk_budget_least_severity(&converter->budget);
    pthread_mutex_lock(&converter->lock);
    struct queued_take *jobs = converter->backlog.items;
    memmove(jobs, jobs + 1, --converter->backlog.count * sizeof(*jobs));
    converter->least_severity = least_severity;
    pthread_mutex_unlock(&converter->lock);
}

static void *convert_all(void *context)
{
    struct converter *converter = context;
    pthread_setname_np(pthread_self(), "ht-convert");
    for (struct queued_take job; await_job(converter, &job);) {
        const uint32_t number = job.take->number;
        placement_give_way(converter->target);
        const bool is_converted = convert(converter, job);
        end_job(converter);
        if (is_converted && number)
            notify(&converter->console->notifier, "snapshot %u is converted", number);
    }
    return NULL;
}

int converter_new(const struct options *options, const struct target *target,
                  struct console *console, const struct stop_request *stop, struct converter **out,
                  struct error *error)
{
    struct converter *converter = xmalloc(sizeof(*converter));
    *converter = (struct converter){
        .target = target,
        .console = console,
        .stop = stop,
        .budget = {.limit_bytes = options->disk_budget_bytes, .notifier = &console->notifier},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (!thread_start(&converter->thread, convert_all, converter)) {
        free(converter);
        return error_set(error, EAGAIN, "cannot start a thread; raise the process limit");
    }
    *out = converter;
    return 0;
}

const char *converter_refusal(struct converter *converter, uint64_t severity)
{
    if (severity >= SEVERITY_REQUEST)
        return NULL;
    pthread_mutex_lock(&converter->lock);
    bool is_worst = true;
    vec_foreach(job, &converter->backlog)
        is_worst &= severity > job->severity;
    const bool is_behind = converter->backlog.count >= BACKLOG_LIMIT && !is_worst;
    const bool is_too_mild = severity < converter->least_severity;
    pthread_mutex_unlock(&converter->lock);
    if (is_too_mild)
        return "the disk budget is full of others that are no milder";
    return is_behind ? "earlier ones are still being converted" : NULL;
}

void converter_add(struct converter *converter, struct take *take, uint64_t severity)
{
    pthread_mutex_lock(&converter->lock);
    *vec_add(&converter->backlog) = (struct queued_take){take, severity};
    pthread_cond_signal(&converter->changed);
    pthread_mutex_unlock(&converter->lock);
}

bool converter_is_busy(struct converter *converter)
{
    pthread_mutex_lock(&converter->lock);
    const bool is_busy = converter->backlog.count > 0;
    pthread_mutex_unlock(&converter->lock);
    return is_busy;
}

int converter_finish(struct converter *converter, struct error *error)
{
    pthread_mutex_lock(&converter->lock);
    converter->is_finishing = true;
    pthread_cond_signal(&converter->changed);
    pthread_mutex_unlock(&converter->lock);
    pthread_join(converter->thread, NULL);
    if (converter->result)
        *error = converter->error;
    return converter->result;
}

void converter_free(struct converter *converter)
{
    if (!converter)
        return;
    struct error unused;
    if (!converter->is_finishing)
        converter_finish(converter, &unused);
    disk_budget_fini(&converter->budget);
    vec_fini(&converter->backlog);
    free(converter);
}
