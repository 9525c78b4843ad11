/* What explains a wait beyond who ran: limits, affinity, faults, interrupts, steal and files. */
#include "model/build_state.h"
#include "model/limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *keep_text(struct model_builder *builder, const struct event *event)
{
    const char *text = event->text ? event->text : "";
    return string_pool_add(&builder->model->strings, text, strlen(text));
}

/* NULL where the event has no place in the model. */
static struct thread *thread_of(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_latest(builder, event->tid);
    return builder->in_scene || track_is_idle(track) ? NULL : &track->thread;
}

void evidence_throttle(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (!thread)
        return;
    const struct throttle throttle = {
        .end_ns = builder->now_ns,
        .throttled_ns = event->throttle.throttled_ns,
        .quota_ns = event->throttle.quota_ns,
        .period_ns = event->throttle.period_ns,
        .group = event->throttle.group,
        .cgroup = keep_text(builder, event),
    };
    *vec_add(&thread->throttles) = throttle;
    thread->was_throttled = true;
}

void evidence_limit(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (!thread || event->limit.setting >= LIMIT_SETTINGS || event->limit.effect >= LIMIT_EFFECTS)
        return;
    const struct limit_hold hold = {
        .window = {sub_or_zero(builder->now_ns, event->limit.age_ns), builder->now_ns},
        .value = event->limit.value,
        .cgroup = keep_text(builder, event),
        .group = event->limit.group,
        .device = event->limit.device,
        .setting = event->limit.setting,
        .effect = event->limit.effect,
    };
    *vec_add(&thread->limits) = hold;
}

void evidence_work(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (thread && event->text && *event->text)
        *vec_add(&thread->works) = (struct note){builder->now_ns, keep_text(builder, event)};
}

void evidence_cgroup(struct model_builder *builder, const struct event *event)
{
    map_set_pointer(&builder->cgroup_paths, event->cgroup.group, (void *)keep_text(builder, event));
}

static const char *cgroup_path(struct model_builder *builder, uint32_t group, uint32_t shown_id)
{
    const char *path = map_get_pointer(&builder->cgroup_paths, group);
    if (path)
        return path;
    char name[32];
    const int length = snprintf(name, sizeof(name), "(id %" PRIu32 ")", shown_id);
    return string_pool_add(&builder->model->strings, name, (size_t)length);
}

/* A path travels apart from the throttles and limits, so it may come later, or never. */
void evidence_finish_thread(struct model_builder *builder, struct thread *thread)
{
    vec_foreach(throttle, &thread->throttles)
        if (!*throttle->cgroup)
            throttle->cgroup = cgroup_path(builder, throttle->group, throttle->group);
    vec_foreach(hold, &thread->limits)
        if (!*hold->cgroup && hold->group)
            hold->cgroup = cgroup_path(builder, hold->group, hold->group % (1U << CGROUP_ID_BITS));
}

/* Kept as text such as "0-3,8", which most threads share. */
void evidence_affinity(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (!thread || !event->text)
        return;
    const char *cpus = keep_text(builder, event);
    if (!thread->affinities.count || vec_last(&thread->affinities)->text != cpus)
        *vec_add(&thread->affinities) = (struct note){builder->now_ns, cpus};
}

void evidence_file(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (thread)
        *vec_add(&thread->files) = (struct note){builder->now_ns, keep_text(builder, event)};
}

/* A burst is reported after its end. It starts no earlier than `earliest_ns`. */
static struct burst read_burst(const struct model_builder *builder, const struct event *event,
                               uint64_t earliest_ns)
{
    struct burst burst = {.count = event->burst.count};
    burst.start_ns = max_u64(sub_or_zero(builder->now_ns, event->burst.age_ns), earliest_ns);
    burst.end_ns = max_u64(
        sub_or_zero(builder->now_ns, sub_or_zero(event->burst.age_ns, event->burst.length_ns)),
        burst.start_ns);
    burst.busy_ns = min_u64(event->burst.busy_ns, burst.end_ns - burst.start_ns);
    return burst;
}

void evidence_faults(struct model_builder *builder, const struct event *event)
{
    struct thread *thread = thread_of(builder, event);
    if (!thread)
        return;
    const uint64_t earliest_ns =
        thread->faults.count ? vec_last(&thread->faults)->burst.end_ns : thread->start_ns;
    *vec_add(&thread->faults) =
        (struct fault_burst){read_burst(builder, event, earliest_ns), event->burst.major_count,
                             event->burst.reclaim_count, event->burst.compaction_us * NS_PER_US};
}

void evidence_interrupts(struct model_builder *builder, const struct event *event)
{
    struct cpu_track *state = builder_cpu(builder, event->cpu);
    if (!state || builder->in_scene)
        return;
    const struct interrupt_burst interrupts = {
        .burst = read_burst(builder, event, builder->model->start_ns),
        .name = keep_text(builder, event),
        .context = (uint8_t)min_u64(event->burst.context, CONTEXT_UNKNOWN),
        .context_number = event->burst.context_number,
    };
    *vec_add(&state->cpu.interrupts) = interrupts;
}

void evidence_steal(struct model_builder *builder, const struct event *event)
{
    struct cpu_track *state = builder_cpu(builder, event->cpu);
    if (state && !builder->in_scene)
        *vec_add(&state->cpu.steals) = (struct steal){builder->now_ns, event->steal.stolen_ns};
}

void evidence_trigger(struct model_builder *builder, const struct event *event)
{
    if (builder->in_scene) /* an earlier snapshot's */
        return;
    const struct trigger trigger = {
        .spec = keep_text(builder, event),
        .time_ns = builder->now_ns,
        .duration_ns = min_u64(event->trigger.duration_ns, builder->now_ns),
        .freeze_delay_ns = event->trigger.freeze_delay_ns,
        .thread = event->tid ? identity_latest(builder, event->tid)->id : THREAD_NONE,
        .has_indicator = event->trigger.has_indicator,
        .start_tsc = event->trigger.start_tsc,
        .value = event->trigger.value,
    };
    *vec_add(&builder->model->triggers) = trigger;
}

static int compare_starts(const void *left, const void *right)
{
    const struct interrupt_burst *a = left, *b = right;
    const int by_start = compare_u64(a->burst.start_ns, b->burst.start_ns);
    return by_start ? by_start : compare_u64(a->burst.end_ns, b->burst.end_ns);
}

void evidence_finish_cpu(struct cpu *cpu)
{
    vec_sort(&cpu->interrupts, compare_starts);
}
