/*
 * Which thread and process an id means, as ids are reused and swapped.
 *
 * When a thread other than the leader execs, the kernel waits for the leader to exit and swaps
 * their tids (de_thread). EVENT_EXEC tells of that only later, and both threads may be switched in
 * between, so the swap is made at the first event that gives it away.
 */
#include "model/build_state.h"

#include <string.h>

static struct track *lookup(const struct model_builder *builder, uint32_t tid)
{
    return map_get_pointer(&builder->track_by_tid, tid);
}

static void give_tid(struct model_builder *builder, struct track *track, uint32_t tid,
                     uint64_t from_ns)
{
    track->thread.tid = tid;
    map_set_pointer(&builder->track_by_tid, tid, track);
    *vec_add(&builder->model->tid_uses) = (struct tid_use){tid, from_ns, track->id};
}

/* A thread that was not `born` now has been there from the start. */
static struct track *new_track(struct model_builder *builder, uint32_t tid, bool born)
{
    const uint64_t start_ns = born ? builder->now_ns : builder->model->start_ns;
    struct track *track = arena_alloc(&builder->arena, sizeof(*track));
    *track = (struct track){
        .thread = {.pid = tid, .name = "", .process = PROCESS_NONE, .start_ns = start_ns},
        .id = (thread_id)builder->tracks.count,
        .cpu = CPU_UNKNOWN,
        .priority = DEFAULT_PRIORITY,
        .born = born,
    };
    *vec_add(&builder->tracks) = track;
    give_tid(builder, track, tid, start_ns);
    if (!track_is_idle(track))
        timeline_restart(builder, track, start_ns, THREAD_UNKNOWN, INTERVAL_OPEN_START);
    if (!born)
        track->losses_seen = 0;
    return track;
}

struct track *identity_find(struct model_builder *builder, uint32_t tid)
{
    struct track *track = lookup(builder, tid);
    return track && !track->thread.died ? track : new_track(builder, tid, track != NULL);
}

struct track *identity_latest(struct model_builder *builder, uint32_t tid)
{
    struct track *track = lookup(builder, tid);
    return track ? track : identity_find(builder, tid);
}

static uint32_t new_process(struct model_builder *builder, uint32_t pid)
{
    *vec_add(&builder->processes) = (struct process_state){.process.pid = pid};
    map_set(&builder->process_by_pid, pid, builder->processes.count);
    return (uint32_t)builder->processes.count - 1;
}

uint32_t identity_process(struct model_builder *builder, uint32_t pid)
{
    const uint64_t found = map_get(&builder->process_by_pid, pid);
    return found ? (uint32_t)found - 1 : new_process(builder, pid);
}

static void join_process(struct model_builder *builder, struct track *track, uint32_t pid)
{
    struct thread *thread = &track->thread;
    if (thread->process != PROCESS_NONE && thread->pid == pid)
        return;
    thread->pid = pid;
    thread->process = identity_process(builder, pid);
    if (thread->tid != pid)
        return;
    /* A second leader means that the pid has been reused. */
    if (builder->processes.items[thread->process].leader)
        thread->process = new_process(builder, pid);
    builder->processes.items[thread->process].leader = track;
}

uint32_t identity_process_of(struct model_builder *builder, struct track *track)
{
    join_process(builder, track, track->thread.pid);
    return track->thread.process;
}

static void take_over(struct model_builder *builder, struct track *track, uint32_t pid)
{
    struct track *leader = lookup(builder, pid);
    const uint32_t old_tid = track->thread.tid;
    if (leader)
        identity_process_of(builder, leader);
    join_process(builder, track, pid);
    builder->processes.items[track->thread.process].leader = track;
    track->took_over = true;
    give_tid(builder, track, pid, builder->now_ns);
    if (leader) {
        leader->exiting = true;
        give_tid(builder, leader, old_tid, builder->now_ns);
    } else {
        map_set(&builder->track_by_tid, old_tid, 0);
    }
}

/* Whether the thread on a CPU has turned up under its leader's tid. */
static bool has_taken_over(const struct model_builder *builder, const struct track *holder,
                           uint32_t tid)
{
    if (holder->thread.pid != tid || holder->exiting)
        return false;
    const struct track *leader = lookup(builder, tid);
    return syscalls_in_exec(holder) || (leader && (leader->thread.died || leader->exiting));
}

struct track *identity_current(struct model_builder *builder, uint32_t tid, uint16_t cpu)
{
    struct track *holder = builder_holder(builder, cpu);
    if (LIKELY(holder && holder->thread.tid == tid))
        return holder;
    if (holder && tid && has_taken_over(builder, holder, tid))
        take_over(builder, holder, tid);
    return identity_find(builder, tid);
}

/*
 * perf reports an exit before the thread's last switch, and a CPU's events sample the rest. A
 * leader's last sample can thus come while another of its threads holds the CPU, so a sample shows
 * a swap only within an exec. A wait's never does, as it is dated when its thread is off the CPU.
 */
struct track *identity_sampled(struct model_builder *builder, const struct event *event)
{
    const struct track *holder = builder_holder(builder, event->cpu);
    if (holder && (holder->thread.tid == event->tid ||
                   (event->sample.kind != SAMPLE_WAIT && syscalls_in_exec(holder) &&
                    has_taken_over(builder, holder, event->tid))))
        return identity_current(builder, event->tid, event->cpu);
    const struct track *known = lookup(builder, event->tid);
    const bool is_gone =
        known && known->thread.died && losses_end_ns(builder) <= known->thread.end_ns;
    return is_gone ? NULL : identity_find(builder, event->tid);
}

struct track *identity_incoming(struct model_builder *builder, uint32_t tid)
{
    struct track *track = identity_find(builder, tid);
    if (LIKELY(track->state != THREAD_RUNNING) || track->thread.pid == tid)
        return track;
    /* It has a CPU already, so this is its preempted leader, come to die under the swapped tid. */
    struct track *leader = lookup(builder, track->thread.pid);
    if (!leader || !leader->exiting || leader->state != THREAD_RUNNABLE)
        return track;
    take_over(builder, track, track->thread.pid);
    return leader;
}

static void set_name(struct model_builder *builder, struct track *track, const char *name)
{
    if (name && *name)
        track->thread.name = string_pool_add(&builder->model->strings, name, strlen(name));
}

static void note_absence(struct model_builder *builder, struct track *track, uint8_t flags)
{
    struct absences *absences = &track->thread.absences;
    const bool was_absent = absences->count && vec_last(absences)->end_ns == UINT64_MAX;
    if (was_absent && flags & TASK_TARGET)
        vec_last(absences)->end_ns = builder->now_ns;
    if (was_absent || !(flags & TASK_OUTSIDE))
        return;
    if (absences->count < ARRAY_SIZE(absences->items))
        absences->items[absences->count++].start_ns = track->thread.is_target ? builder->now_ns : 0;
    vec_last(absences)->end_ns = UINT64_MAX;
    /* Where only the targets' switches are recorded, nothing more is heard of it. */
    if (track->thread.is_target && !builder->has_full_switches)
        timeline_forget(builder, track, builder->now_ns, 0);
}

static void describe(struct model_builder *builder, struct track *track, const struct event *event)
{
    join_process(builder, track, event->task.pid ? event->task.pid : track->thread.pid);
    set_name(builder, track, event->text);
    note_absence(builder, track, event->task.flags);
    if (event->task.cgroup && (event->task.flags & TASK_TARGET || !track->thread.is_target))
        track->cgroup = event->task.cgroup;
    track->thread.is_target |= (event->task.flags & TASK_TARGET) != 0;
    track->thread.is_kernel_thread = (event->task.flags & TASK_KERNEL_THREAD) != 0;
    if (event->task.flags & TASK_LAUNCHED && !track->thread.launched_ns)
        track->thread.launched_ns = builder->now_ns;
    track->thread.is_tracer |= (event->task.flags & TASK_TRACER) != 0;
    builder->model->has_waits_only |= (event->task.flags & TASK_WAITS_ONLY) != 0;
    if (event->task.quota_groups[0])
        memcpy(track->thread.quota_groups, event->task.quota_groups,
               sizeof(track->thread.quota_groups));
}

void identity_task(struct model_builder *builder, const struct event *event)
{
    if (!event->tid)
        return;
    /* A snapshot's CPU is where the task was found, which says nothing of who executes there. */
    const uint16_t cpu = event->task.state == THREAD_UNKNOWN ? event->cpu : CPU_UNKNOWN;
    const struct track *known = lookup(builder, event->tid);
    if (known && known->thread.died && event->task.state == THREAD_DEAD) /* not yet reaped */
        return;
    struct track *track =
        identity_current(builder, event->tid, known && known->thread.died ? cpu : CPU_UNKNOWN);
    describe(builder, track, event);
    scheduling_snapshot(builder, track, event->task.state, event->cpu);
    syscalls_snapshot(track, event);
}

/* A thread that has only been announced is the child itself; one that has run is its forerunner. */
static struct track *new_child(struct model_builder *builder, uint32_t tid)
{
    struct track *old = lookup(builder, tid);
    if (old && !old->thread.died) {
        if (!old->placed && !old->exiting && !old->thread.syscalls.count &&
            old->state != THREAD_RUNNING)
            return old;
        losses_explain(builder, old);
        timeline_end_thread(builder, old, old->seen_ns);
    }
    return new_track(builder, tid, true);
}

void identity_fork(struct model_builder *builder, const struct event *event)
{
    if (!event->tid || event->tid == event->task.parent_tid)
        return;
    struct track *parent = identity_find(builder, event->task.parent_tid);
    const uint32_t parent_process = identity_process_of(builder, parent);
    struct track *child = new_child(builder, event->tid);
    /* A fork without a time came before switches were recorded, so the child may be anywhere. */
    child->born = event->time_ns != 0;
    if (child->born)
        child->phase = PHASE_NEWBORN;
    child->thread.parent = child->born ? parent->id : THREAD_IDLE_TASK;
    child->priority = parent->priority;
    child->thread.name = parent->thread.name;
    /* Until its wake-up says better; a recording without wake-ups knows no more than this. */
    timeline_restart(builder, child, builder->now_ns,
                     child->born ? THREAD_RUNNABLE : THREAD_UNKNOWN, 0);
    describe(builder, child, event);
    if (child->thread.process == parent_process) {
        child->thread.is_target |= parent->thread.is_target && !(event->task.flags & TASK_OUTSIDE);
    } else if (child->thread.pid == event->tid) {
        mappings_inherit(builder, child->thread.process, parent_process);
        titles_inherit(builder, child->thread.process, parent_process);
        builder->processes.items[child->thread.process].cgroup =
            builder->processes.items[parent_process].cgroup;
    }
}

/*
 * The last moment at which a mapping can have been the old program's. The kernel's exec tracepoint
 * fires after the new program has been mapped, but the thread takes its new name before that.
 */
static uint64_t old_program_end_ns(const struct model_builder *builder, const struct track *track,
                                   const char *new_name)
{
    if (track->renamed_ns && new_name && strcmp(track->thread.name, new_name) == 0)
        return track->renamed_ns - 1;
    return syscalls_in_exec(track) ? syscalls_open_call(track)->start_ns : builder->event_ns;
}

void identity_exec(struct model_builder *builder, const struct event *event)
{
    const uint32_t old_tid = event->exec.old_tid ? event->exec.old_tid : event->tid;
    if (!event->tid)
        return;
    const struct track *known = lookup(builder, event->tid);
    if (old_tid != event->tid && !(known && known->took_over))
        take_over(builder, identity_find(builder, old_tid), event->tid);
    struct track *track = identity_current(builder, event->tid, event->cpu);

    /* The old leader can only be running or queued for its last moments: else we missed its end. */
    struct track *leader = old_tid == event->tid ? NULL : lookup(builder, old_tid);
    if (leader && leader->state != THREAD_RUNNING && leader->state != THREAD_RUNNABLE)
        timeline_end_thread(builder, leader, builder->now_ns);

    mappings_end(builder, identity_process_of(builder, track),
                 old_program_end_ns(builder, track, event->text));
    set_name(builder, track, event->text);
    titles_reset(builder, track->thread.process);
    if (event->exec.cgroup &&
        !(track->thread.is_target &&
          thread_was_absent(&track->thread, (struct window){builder->now_ns, builder->now_ns})))
        track->cgroup = event->exec.cgroup;
    probes_abandon(track, builder->now_ns);
    track->took_over = false;
    track->renamed_ns = 0;
}

void identity_exit(struct model_builder *builder, const struct event *event)
{
    const struct track *known = lookup(builder, event->tid);
    if (!event->tid || (known && known->thread.died))
        return;
    struct track *track = identity_find(builder, event->tid);
    losses_settle(builder, track);
    /* A thread exits on a CPU, so one that was last seen off it came back at an unknown time. */
    if (builder->facts.may_lack_switches && track->state > THREAD_RUNNING &&
        !losses_explain(builder, track))
        timeline_forget(builder, track, track->seen_ns, 0);
    track->exiting = true;
    track_confirm(builder, track, builder->now_ns);
}

void identity_rename(struct model_builder *builder, const struct event *event)
{
    if (!event->tid)
        return;
    struct track *track = identity_current(builder, event->tid, event->cpu);
    set_name(builder, track, event->text);
    track->renamed_ns = builder->event_ns;
}
