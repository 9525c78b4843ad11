/*
 * One builder sees every event. At a cut, its vectors go to a copy of it, which is finished as if
 * the recording ended there, and it goes on with a copy of their ends.
 */
#include "model/build_state.h"

#include <string.h>

/* Of each vector of a living thread. The analysis looks 64 syscalls back from a wait. */
#define LEAST_HISTORY_ITEMS 80

void model_builder_use_windows(struct model_builder *builder, struct model_windows *windows)
{
    builder->windows = windows;
    builder->bytes_until_step = windows ? (int64_t)windows->sizes.window_bytes : INT64_MAX;
}

/* ---- How much history each thread and CPU keeps ---- */

#define bytes_of_last(vec, most) (min_u64((vec)->count, most) * sizeof(*(vec)->items))
/* The time from which a vector's last `most` items tell everything. */
#define time_of_last(vec, field, most) \
    ((vec)->count > (most) ? (vec)->items[(vec)->count - (most)].field : 0)

static uint64_t history_bytes(const struct model_builder *builder, size_t most)
{
    uint64_t bytes = 0;
    vec_foreach(track, &builder->tracks) {
        const struct thread *thread = &(*track)->thread;
        bytes += bytes_of_last(&thread->intervals, most) + bytes_of_last(&thread->syscalls, most) +
                 bytes_of_last(&thread->samples, most) + bytes_of_last(&thread->probes, most) +
                 bytes_of_last(&thread->faults, most) + bytes_of_last(&thread->limits, most) +
                 bytes_of_last(&thread->transfers, most) +
                 bytes_of_last(&thread->loose_calls, most) +
                 bytes_of_last(&thread->requests, most / 2);
    }
    vec_foreach(state, &builder->cpus)
        bytes +=
            bytes_of_last(&state->cpu.slices, most) + bytes_of_last(&state->cpu.interrupts, most);
    vec_foreach(disk, &builder->model->disks)
        bytes += bytes_of_last(&disk->requests, most);
    return bytes;
}

/* How many items each vector may keep, within an eighth. */
static size_t history_allowance(const struct model_builder *builder)
{
    const uint64_t budget_bytes = builder->windows->sizes.history_bytes;
    size_t low = 1, high = budget_bytes / sizeof(struct sched_slice) + 1;
    while (high - low > low / 8 + 1) {
        const size_t middle = low + (high - low) / 2;
        if (history_bytes(builder, middle) <= budget_bytes)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static uint64_t thread_horizon_ns(const struct thread *thread, size_t most)
{
    most = thread->died ? most : max_u64(most, LEAST_HISTORY_ITEMS);
    const uint64_t times_ns[] = {time_of_last(&thread->intervals, start_ns, most),
                                 time_of_last(&thread->syscalls, start_ns, most),
                                 time_of_last(&thread->samples, time_ns, most),
                                 time_of_last(&thread->probes, start_ns, most),
                                 time_of_last(&thread->loose_calls, window.end_ns, most),
                                 time_of_last(&thread->faults, burst.start_ns, most),
                                 time_of_last(&thread->transfers, time_ns, most),
                                 time_of_last(&thread->requests, window.end_ns, most),
                                 time_of_last(&thread->limits, window.end_ns, most)};
    uint64_t horizon_ns = thread->forgotten.until_ns;
    for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
        horizon_ns = max_u64(horizon_ns, times_ns[i]);
    return horizon_ns;
}

/* ---- Copying it ---- */

static void *copy_items(const void *items, size_t first, size_t count, size_t item_bytes)
{
    return count ? memcpy(xreallocarray(NULL, count, item_bytes),
                          (const uint8_t *)items + first * item_bytes, count * item_bytes)
                 : NULL;
}

/* Replaces a vector, whose items now belong to another, by a copy from index `first` on. */
#define keep_from(vec, first)                                                                  \
    do {                                                                                       \
        const size_t dropped = (first);                                                        \
        (vec)->capacity = (vec)->count -= dropped;                                             \
        (vec)->items = copy_items((vec)->items, dropped, (vec)->count, sizeof(*(vec)->items)); \
    } while (0)

/* Keeps the items from that time on, and the one before, which may last into it. */
#define keep_since(vec, field, since_ns)                             \
    do {                                                             \
        size_t first = (vec)->count;                                 \
        while (first && (vec)->items[first - 1].field >= (since_ns)) \
            first--;                                                 \
        keep_from(vec, sub_or_zero(first, 1));                       \
    } while (0)

static void keep_probes(struct track *track, uint64_t since_ns)
{
    const __typeof__(track->thread.probes) all = track->thread.probes;
    track->thread.probes = (__typeof__(all)){0};
    keep_from(&track->probes.open, 0);
    size_t next_open = 0;
    for (size_t i = 0; i < all.count; i++) {
        const bool is_open =
            next_open < track->probes.open.count && track->probes.open.items[next_open].span == i;
        if (is_open)
            track->probes.open.items[next_open++].span = track->thread.probes.count;
        if (is_open || all.items[i].end_ns >= since_ns)
            *vec_add(&track->thread.probes) = all.items[i];
    }
}

/* They are not in order until their thread is finished. */
static void keep_requests(struct thread *thread, uint64_t since_ns)
{
    const __typeof__(thread->requests) all = thread->requests;
    thread->requests = (__typeof__(all)){0};
    vec_foreach(request, &all)
        if (request->window.end_ns >= since_ns)
            *vec_add(&thread->requests) = *request;
}

static void keep_thread(struct track *track, uint64_t since_ns)
{
    struct thread *thread = &track->thread;
    thread->forgotten.until_ns = since_ns;
    keep_since(&thread->intervals, start_ns, since_ns);
    thread->forgotten.syscalls += thread->syscalls.count;
    keep_since(&thread->syscalls, start_ns, since_ns);
    thread->forgotten.syscalls -= thread->syscalls.count;
    /* A wait's stack is dated at its start, and samples are only roughly in order so far. */
    const uint64_t sampled_ns =
        thread->intervals.count && thread->intervals.items->state > THREAD_RUNNING
            ? min_u64(since_ns, thread->intervals.items->start_ns)
            : since_ns;
    size_t stale = 0;
    while (stale < thread->samples.count && thread->samples.items[stale].time_ns < sampled_ns)
        stale++;
    keep_from(&thread->samples, stale);
    keep_since(&thread->throttles, end_ns, since_ns);
    keep_since(&thread->affinities, time_ns, since_ns);
    keep_since(&thread->files, time_ns, since_ns);
    keep_since(&thread->faults, burst.start_ns, since_ns);
    keep_since(&thread->stops, time_ns, since_ns);
    keep_since(&thread->limits, window.end_ns, since_ns);
    keep_since(&thread->works, time_ns, since_ns);
    keep_since(&thread->transfers, time_ns, since_ns);
    keep_requests(thread, since_ns);
    keep_since(&thread->loose_calls, window.end_ns, since_ns);
    keep_probes(track, since_ns);
}

static void keep_cpu(struct cpu *cpu, size_t most, uint64_t cut_ns)
{
    most = max_u64(most, LEAST_HISTORY_ITEMS);
    const uint64_t since_ns = min_u64(max_u64(time_of_last(&cpu->slices, start_ns, most),
                                              time_of_last(&cpu->interrupts, burst.end_ns, most)),
                                      cut_ns);
    const size_t count = cpu->slices.count;
    keep_since(&cpu->slices, start_ns, since_ns);
    if (cpu->slices.count && cpu->slices.count < count)
        cpu->forgotten_ns = cpu->slices.items->start_ns;
    keep_since(&cpu->interrupts, burst.end_ns, since_ns);
    keep_since(&cpu->steals, time_ns, since_ns);
}

static void keep_disk(struct disk *disk, size_t most, uint64_t cut_ns)
{
    most = max_u64(most, LEAST_HISTORY_ITEMS);
    const uint64_t since_ns = min_u64(time_of_last(&disk->requests, end_ns, most), cut_ns);
    keep_since(&disk->requests, end_ns, since_ns);
}

/* ---- The cut ---- */

/* The start of the syscall, or else the time off a CPU, that includes that moment. */
static uint64_t wait_start_ns(const struct thread *thread, uint64_t at_ns)
{
    const struct syscall *call = thread_syscall_at(thread, at_ns);
    const struct interval *interval = thread_interval_at(thread, at_ns);
    for (; interval && interval->state > THREAD_RUNNING; interval--) {
        at_ns = interval->start_ns;
        if (interval == thread->intervals.items)
            break;
    }
    return call ? min_u64(call->start_ns, at_ns) : at_ns;
}

/*
 * An open syscall lacks its result, an open wait or probe its stack, and the last stack the next
 * one, with which it shares frames. They are left to a later model, if its history has them.
 */
static uint64_t settled_ns(const struct thread *thread, uint64_t cut_ns, uint64_t horizon_ns)
{
    if (thread->died)
        return cut_ns;
    uint64_t open_ns[] = {thread->end_ns, cut_ns, cut_ns};
    /* The user stack of a wait comes last, and may overrule all the stacks of its syscall. */
    const uint64_t waiting_ns = wait_start_ns(thread, sub_or_zero(thread->end_ns, 1));
    for (size_t i = vec_first_from(&thread->samples, time_ns, waiting_ns); i--;) {
        const struct sample *sample = &thread->samples.items[i];
        if (sample->kind != SAMPLE_MARK && (sample->user || sample->kernel)) {
            open_ns[1] = sample->time_ns;
            break;
        }
    }
    vec_foreach(probe, &thread->probes)
        if (probe->end_ns == thread->end_ns && probe->start_ns > horizon_ns)
            open_ns[2] = min_u64(open_ns[2], probe->start_ns);
    for (size_t i = 0; i < ARRAY_SIZE(open_ns); i++) {
        const uint64_t since_ns = wait_start_ns(thread, sub_or_zero(open_ns[i], 1));
        if (since_ns >= horizon_ns)
            cut_ns = min_u64(cut_ns, since_ns);
    }
    return cut_ns;
}

/* From the finished thread, since finishing withdraws states that a file cannot vouch for. */
static void add_forgotten_times(struct thread *kept, const struct thread *finished)
{
    struct forgotten *forgotten = &kept->forgotten;
    const struct window dropped = {0, kept->intervals.count ? kept->intervals.items->start_ns : 0};
    vec_foreach(interval, &finished->intervals) {
        const uint64_t length_ns = window_ns(window_clip(
            (struct window){interval->start_ns, interval_end_ns(finished, interval)}, dropped));
        if (interval->state == THREAD_RUNNING)
            forgotten->running_ns += length_ns;
        else if (interval->state == THREAD_RUNNABLE)
            forgotten->runnable_ns += length_ns;
        else if (state_is_blocked(interval->state))
            forgotten->blocked_ns += length_ns;
    }
}

/* Gives `copy` its own tracks and CPUs, with all the vectors, and leaves the history behind. */
static void split(struct model_builder *builder, struct model_builder *copy, struct track *tracks)
{
    const size_t most = history_allowance(builder);
    keep_from(&copy->tracks, 0);
    keep_from(&copy->cpus, 0);
    keep_from(&copy->processes, 0);
    vec_foreach(item, &builder->tracks) {
        struct track *track = *item;
        tracks[track->id] = *track;
        copy->tracks.items[track->id] = &tracks[track->id];
        keep_thread(track, min_u64(thread_horizon_ns(&track->thread, most), builder->cut_ns));
    }
    vec_foreach(state, &builder->cpus)
        keep_cpu(&state->cpu, most, builder->cut_ns);
    keep_from(&copy->model->disks, 0);
    vec_foreach(disk, &builder->model->disks)
        keep_disk(disk, most, builder->cut_ns);
    vec_foreach(state, &builder->processes)
        keep_from(&state->process.titles,
                  sub_or_zero(state->process.titles.count, max_u64(most, LEAST_HISTORY_ITEMS)));
    vec_foreach(state, &copy->cpus)
        state->holder = state->holder ? &tracks[state->holder->id] : NULL;
    vec_foreach(state, &copy->processes)
        state->process.mappings = (struct address_space){0};
}

static void cut(struct model_builder *builder)
{
    vec_foreach(track, &builder->tracks)
        identity_process_of(builder, *track);
    struct model *model = xmalloc(sizeof(*model));
    *model = *builder->model;
    model->strings = (struct string_pool){0};
    model->owned_until_ns = builder->model->owned_from_ns = builder->cut_ns;
    keep_from(&model->gaps, 0);
    keep_from(&model->triggers, 0);
    keep_from(&model->unpaired, 0);
    keep_from(&model->tid_uses, 0);
    keep_from(&model->wall_clock, 0);

    struct model_builder copy = *builder;
    copy.model = model;
    if (builder->windows->outline)
        copy.facts = builder->windows->facts;
    struct track *tracks = xcalloc(builder->tracks.count, sizeof(*tracks));
    split(builder, &copy, tracks);
    builder_freeze(&copy);
    for (size_t i = 0; i < model->threads.count; i++) {
        struct thread *thread = &model->threads.items[i], *kept = &builder->tracks.items[i]->thread;
        thread->settled_ns = settled_ns(thread, builder->cut_ns, kept->forgotten.until_ns);
        add_forgotten_times(kept, thread);
    }
    vec_fini(&copy.tracks);
    vec_fini(&copy.cpus);
    vec_fini(&copy.processes);
    free(tracks);

    /* Those of this model have been counted, and have taught which connections to leave out. */
    const size_t told = vec_first_from(&builder->model->unpaired, time_ns, builder->cut_ns);
    struct unpaired *all = builder->model->unpaired.items;
    keep_from(&builder->model->unpaired, told);
    free(all);

    windows_apply_outline(builder, model);
    builder->windows->take(builder->windows->context, model);
    model_free(model);
}

void windows_step(struct model_builder *builder)
{
    const struct window_sizes *sizes = &builder->windows->sizes;
    if (!builder->cut_ns) {
        builder->cut_ns = builder->now_ns;
        builder->bytes_until_step = (int64_t)sizes->lookahead_bytes;
        return;
    }
    if (builder->cut_ns > max_u64(builder->model->owned_from_ns, builder->model->start_ns))
        cut(builder);
    builder->cut_ns = 0;
    builder->bytes_until_step = (int64_t)sizes->window_bytes;
}

void windows_apply_outline(const struct model_builder *builder, struct model *model)
{
    const struct model *outline = builder->windows->outline;
    if (!outline)
        return;
    model->recording_end_ns = outline->end_ns;
    model->has_samples = outline->has_samples;
    model->has_wakeups = outline->has_wakeups;
    model->has_waits_only = outline->has_waits_only;
    model->has_services = outline->has_services;
    for (size_t i = 0; i < min_u64(model->processes.count, outline->processes.count); i++) {
        model->processes.items[i].name = outline->processes.items[i].name;
        model->processes.items[i].title = outline->processes.items[i].title;
    }
    for (size_t i = 0; i < min_u64(model->threads.count, outline->threads.count); i++) {
        struct thread *thread = &model->threads.items[i];
        const struct thread *last = &outline->threads.items[i];
        thread->pid = last->pid;
        thread->tid = last->tid;
        thread->name = last->name;
        thread->service = last->service;
        thread->shows_service = last->shows_service;
        thread->goes_by_title = last->goes_by_title;
        thread->is_target = last->is_target;
        thread->absences = last->absences;
        thread->is_kernel_thread = last->is_kernel_thread;
        thread->is_tracer = last->is_tracer;
        thread->was_throttled = last->was_throttled;
        memcpy(thread->quota_groups, last->quota_groups, sizeof(thread->quota_groups));
    }
}
