/* Stacks, filed under their threads. */
#include "model/build_state.h"

#include <string.h>

/* A sample that belongs further back waits for the sort at the end. */
#define NEAR_SAMPLES 64

/* Within an exec, the registers are still the old program's when its code has gone. */
static const struct stack *user_stack_of(const struct event *event)
{
    static const char *const execs[] = {"execve", NULL};
    const struct stack *user = event->sample.user;
    const bool is_nowhere =
        user && user->function->flags & FUNCTION_UNNAMED && !*user->function->module;
    return is_nowhere && stack_find(event->sample.kernel, UINT32_MAX, execs) ? NULL : user;
}

void samples_add(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_sampled(builder, event);
    if (!track || builder->in_scene || track_is_idle(track) || event->sample.kind > SAMPLE_MARK)
        return;
    const char *name = event->text ? event->text : "";
    const struct sample sample = {
        .time_ns =
            max_u64(sub_or_zero(builder->now_ns, event->sample.age_ns), track->thread.start_ns),
        .user = user_stack_of(event),
        .kernel = event->sample.kernel,
        .event_name = event->sample.kind == SAMPLE_MARK
                          ? string_pool_add(&builder->model->strings, name, strlen(name))
                          : NULL,
        .kind = event->sample.kind,
        .flags = event->sample.flags,
    };
    builder->model->counts.samples += sample.kind == SAMPLE_TICK || sample.kind == SAMPLE_MARK;
    builder->model->has_samples = true;

    /* A wait's stack comes when the wait is over, so it may belong a few samples back. */
    struct sample *slot = vec_add(&track->thread.samples);
    const struct sample *first = slot - min_u64(track->thread.samples.count - 1, NEAR_SAMPLES);
    for (; slot > first && slot[-1].time_ns > sample.time_ns; slot--)
        slot[0] = slot[-1];
    *slot = sample;
}

static int compare_stably(const void *left, const void *right)
{
    const struct sample *a = *(const struct sample *const *)left;
    const struct sample *b = *(const struct sample *const *)right;
    return a->time_ns != b->time_ns ? compare_u64(a->time_ns, b->time_ns) : (a > b) - (a < b);
}

static void sort_by_time(struct thread *thread)
{
    struct sample *const samples = thread->samples.items;
    const size_t count = thread->samples.count;
    size_t in_order = 1;
    while (in_order < count && samples[in_order - 1].time_ns <= samples[in_order].time_ns)
        in_order++;
    if (in_order >= count)
        return;
    VEC(const struct sample *) order = {0};
    for (size_t i = 0; i < count; i++)
        *vec_add(&order) = &samples[i];
    vec_sort(&order, compare_stably);
    thread->samples.items = xreallocarray(NULL, count, sizeof(*samples));
    thread->samples.capacity = count;
    for (size_t i = 0; i < count; i++)
        thread->samples.items[i] = *order.items[i];
    vec_fini(&order);
    free(samples);
}

/* The user stack is the same throughout a syscall, and is taken once for all of its waits. */
static void share_user_stacks(struct thread *thread)
{
    const struct sample *donor = NULL;
    for (size_t i = thread->samples.count; i--;) {
        struct sample *sample = &thread->samples.items[i];
        if (sample->kind != SAMPLE_WAIT)
            continue;
        if (sample->user) {
            donor = sample;
        } else if (donor) {
            const struct syscall *call = thread_syscall_at(thread, sample->time_ns);
            if (donor->time_ns == sample->time_ns || (call && donor->time_ns <= call->end_ns)) {
                sample->user = donor->user;
                sample->flags = donor->flags;
            }
        }
    }
}

/* A wait's user and kernel stacks are taken at different moments, but dated alike. */
static void join_halves(struct thread *thread)
{
    size_t kept = 0;
    vec_foreach(sample, &thread->samples) {
        struct sample *last = kept ? &thread->samples.items[kept - 1] : NULL;
        if (!last || last->kind != SAMPLE_WAIT || sample->kind != SAMPLE_WAIT ||
            last->time_ns != sample->time_ns) {
            thread->samples.items[kept++] = *sample;
        } else if (sample->kernel) {
            last->kernel = sample->kernel;
        }
    }
    thread->samples.count = kept;
}

void samples_finish(struct thread *thread)
{
    sort_by_time(thread);
    share_user_stacks(thread);
    join_halves(thread);
}
