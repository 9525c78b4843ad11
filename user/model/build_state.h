/* What the parts of the model builder share. Private to model/. */
#pragma once

#include "model/windows.h"

#define PROCESS_NONE UINT32_MAX
#define DEFAULT_PRIORITY 120
/* As far as the BPF programs watch the wakers of targets. */
#define MAX_WAKE_DISTANCE 3

enum syscall_phase {
    PHASE_UNKNOWN, /* at attach and after a loss: it may be inside a call that we missed */
    PHASE_NEWBORN, /* yet to return from the clone that made it */
    PHASE_OUTSIDE,
    PHASE_INSIDE,  /* the last of thread.syscalls is open */
    PHASE_WAITING, /* likewise, and it is taken to end when the thread next runs */
    PHASE_RESUMED, /* the thread has run since then, but may still be in that call */
};

/* The start of a wake-up; see struct interval. */
struct waking {
    uint64_t time_ns; /* 0 if there is none */
    thread_id waker;
    uint16_t cpu;
    uint16_t context_number;
    uint8_t context;
};

struct open_probe {
    uint64_t sp;
    size_t span; /* index into thread.probes */
};

struct probe_state {
    VEC(struct open_probe) open; /* outermost first */
    uint64_t restarting;         /* see call_step_counts */
    uint64_t highest_sp;         /* only a call above it can predate the recording */
    uint32_t outermost_count;    /* of such calls */
    bool is_listed;              /* in builder.probing */
};

/* A thread while it is being built. Its address does not change. */
struct track {
    struct thread thread;
    thread_id id;
    enum thread_state state; /* of its last interval, or THREAD_DEAD */
    enum syscall_phase phase;
    uint16_t cpu;
    int16_t priority;
    uint8_t policy;
    uint8_t wake_distance; /* in wake-ups from a target, if it is none itself; 0 if beyond reach */
    bool has_priority;     /* an event has given it */
    bool born;             /* it began during the recording */
    bool placed;           /* its state rests on events, not on a snapshot or a guess */
    bool exiting;          /* it has begun to exit */
    bool has_woken;        /* another thread, since its last EVENT_SYSCALL_WAIT */
    bool took_over;        /* it has its leader's tid, and its EVENT_EXEC is still to come */
    uint64_t seen_ns;      /* when its state was last confirmed */
    uint64_t losses_seen;  /* how many losses had been announced by seen_ns */
    uint64_t renamed_ns;
    uint64_t woke_other_ns;   /* when it last woke another thread, if only through a socket */
    uint64_t read_request_ns; /* its last read of a socket, if that was an accepted one; else 0 */
    uint32_t cgroup;          /* the key of its service; or 0 */
    struct probe_state probes;
    struct waking early_waking; /* a wake-up that began before its switch-out */
};

struct lost_range {
    uint64_t serial; /* counts from 1 over all CPUs */
    uint64_t start_ns;
    uint64_t end_ns; /* the latest end of this and the earlier losses of its list */
};

struct loss_list {
    VEC(struct lost_range) losses;
};

/* A thread turned up on another CPU before its switch-out from this one, which may yet come. */
struct eviction {
    struct track *track; /* NULL if there is none */
    uint64_t time_ns;
    size_t unreported_count; /* of builder.unreported, before this eviction */
};

/* A switch that must have happened within the gap, but that no event or loss accounts for. */
struct unreported_switch {
    struct gap gap;
    const struct track *track; /* whose state it made unknown; NULL if it was reported after all */
};

struct cpu_track {
    struct cpu cpu;
    struct track *holder; /* NULL if unknown */
    struct eviction eviction;
    struct loss_list lost;
};

struct process_state {
    struct process process;
    struct track *leader;      /* may be NULL */
    uint32_t cgroup;           /* for its threads that have none */
    const char *own_title;     /* the last that it set for itself; or NULL */
    const char *parents_title; /* the same of its parent, at the fork */
    bool has_only_parents_title;
};

/* See connections.c. */
struct sockets {
    VEC(struct connection *) all; /* one for each key */
    struct map by_key;
    struct map retransmits; /* by flow, since its last read or write */
    struct map full_queues; /* by port */
    uint32_t described_count;
};

/* See goroutine_calls.c. */
struct goroutines {
    VEC(struct goroutine *) all;
    struct map by_key;
};

struct model_builder {
    struct model *model;
    uint64_t event_ns; /* the current event's time, never decreasing */
    uint64_t now_ns;   /* event_ns, but not before the model's start */
    bool in_scene;     /* events precede the start, and only set initial states */
    struct model_facts facts;
    uint64_t syscalls_lost_until_ns;  /* the end of the last LOST_SYSCALLS; or 0 */
    uint64_t transfers_lost_until_ns; /* likewise */
    bool has_switches;
    bool has_full_switches; /* EVENT_SWITCH, which also reports every thread's last moment */
    struct arena arena;
    VEC(struct track *) tracks; /* by thread_id */
    VEC(struct process_state) processes;
    VEC(struct cpu_track) cpus; /* holds every CPU that the current event names */
    struct map track_by_tid;
    struct map process_by_pid;      /* index + 1 */
    struct loss_list lost_anywhere; /* every loss */
    struct loss_list lost_placed;   /* those that name a CPU */
    struct loss_list lost_unplaced; /* those that name none */
    VEC(struct unreported_switch) unreported;
    struct map disk_by_name;     /* index + 1, by the pooled name */
    struct map cgroup_paths;     /* by id */
    struct map services;         /* by the key of their cgroup */
    VEC(struct track *) probing; /* those that hit a probe since hits were last lost */
    bool has_lost_probes;
    struct goroutines goroutines;
    struct sockets sockets;
    uint64_t mapping_steps;        /* see mappings.c */
    struct model_windows *windows; /* may be NULL */
    int64_t bytes_until_step;      /* windows_step is due below 0 */
    uint64_t cut_ns;               /* where the window ends, once it is full; else 0 */
};

/* Moves the tracks, processes and CPUs into the model, which ends now. */
void builder_freeze(struct model_builder *builder);

/* NULL for CPU_UNKNOWN. */
static inline struct cpu_track *builder_cpu(const struct model_builder *builder, uint16_t cpu)
{
    return cpu < builder->cpus.count ? &builder->cpus.items[cpu] : NULL;
}

static inline bool track_is_idle(const struct track *track)
{
    return track->id == THREAD_IDLE_TASK;
}

/* The thread on a CPU; NULL if that is unknown, or the idle task. */
static inline struct track *builder_holder(const struct model_builder *builder, uint16_t cpu)
{
    const struct cpu_track *state = builder_cpu(builder, cpu);
    return state && state->holder && !track_is_idle(state->holder) ? state->holder : NULL;
}

/* Notes that the thread's state is right as of `at_ns`. */
static inline void track_confirm(const struct model_builder *builder, struct track *track,
                                 uint64_t at_ns)
{
    track->seen_ns = at_ns;
    track->losses_seen = builder->lost_anywhere.losses.count;
}

/* identity.c: which thread and process an id means. */

/* The living thread with this tid, which is made if there is none. */
struct track *identity_find(struct model_builder *builder, uint32_t tid);
/* The same, but a dead one will do: what is summed up at a switch may follow its last. */
struct track *identity_latest(struct model_builder *builder, uint32_t tid);
/* Like identity_find, for a task that is executing on `cpu`; sees through an exec's swap. */
struct track *identity_current(struct model_builder *builder, uint32_t tid, uint16_t cpu);
/* A sample's thread. NULL if it has died, and no event or loss can have given its tid away. */
struct track *identity_sampled(struct model_builder *builder, const struct event *event);
/* Like identity_find, for a task that is about to get a CPU. */
struct track *identity_incoming(struct model_builder *builder, uint32_t tid);
/* Indexes into builder.processes; the process is made if there is none. */
uint32_t identity_process(struct model_builder *builder, uint32_t pid);
uint32_t identity_process_of(struct model_builder *builder, struct track *track);
void identity_task(struct model_builder *builder, const struct event *event);
void identity_fork(struct model_builder *builder, const struct event *event);
void identity_exec(struct model_builder *builder, const struct event *event);
void identity_exit(struct model_builder *builder, const struct event *event);
void identity_rename(struct model_builder *builder, const struct event *event);

/* timeline.c: appends intervals and sched slices. A time before the last one's start counts as
 * that. */

void timeline_set_state(struct model_builder *builder, struct track *track, uint64_t at_ns,
                        enum thread_state state, uint8_t flags);
/* Replaces all of the thread's intervals by one that begins at `start_ns`. */
void timeline_restart(struct model_builder *builder, struct track *track, uint64_t start_ns,
                      enum thread_state state, uint8_t flags);
/* `track` is NULL for an unknown holder. Does nothing for CPU_UNKNOWN. */
void timeline_set_holder(struct model_builder *builder, uint16_t cpu, uint64_t at_ns,
                         struct track *track);
/* Makes the thread's state unknown, and so the holder of the CPU that it had. */
void timeline_forget(struct model_builder *builder, struct track *track, uint64_t at_ns,
                     uint8_t flags);
void timeline_end_thread(struct model_builder *builder, struct track *track, uint64_t at_ns);

/* scheduling.c */

void scheduling_switch(struct model_builder *builder, const struct event *event);
void scheduling_switch_out(struct model_builder *builder, const struct event *event);
void scheduling_switch_in(struct model_builder *builder, const struct event *event);
void scheduling_waking(struct model_builder *builder, const struct event *event);
void scheduling_wakeup(struct model_builder *builder, const struct event *event);
void scheduling_migrate(struct model_builder *builder, const struct event *event);
void scheduling_priority(struct model_builder *builder, const struct event *event);
/* Takes the state found at attach, unless events have told us better. */
void scheduling_snapshot(struct model_builder *builder, struct track *track,
                         enum thread_state state, uint16_t cpu);
/* The thread has just done something on `cpu`. */
void scheduling_seen_running(struct model_builder *builder, struct track *track, uint16_t cpu);

/* stops.c */

void stops_add(struct model_builder *builder, const struct event *event);
void stops_thaw(struct model_builder *builder, const struct event *event);

/* unreported.c: events that contradict a thread's state, where no loss explains it. */

/* Makes the thread unknown since its state was last confirmed. The missing switch was on `cpu`. */
void unreported_switch(struct model_builder *builder, struct track *track, uint16_t cpu);
/* The same for a thread that holds a CPU and has turned up on another. */
void unreported_evict(struct model_builder *builder, struct track *track);
/* Undoes that, and returns true, if this is the thread's switch-out from `cpu` just out of order.
 */
bool unreported_take_back(struct model_builder *builder, const struct track *track, uint16_t cpu);
void unreported_note_waker(struct track *waker, const struct track *woken);
/* Adds those that concern a target or one of its wakers to the model's gaps and counts. */
void unreported_finish(struct model_builder *builder);

/* syscalls.c */

void syscalls_enter(struct model_builder *builder, const struct event *event);
void syscalls_exit(struct model_builder *builder, const struct event *event);
void syscalls_wait(struct model_builder *builder, const struct event *event);
/* The thread gets a CPU. */
void syscalls_resume(struct track *track, uint64_t at_ns);
/* Takes the call that a thread was found in at attach, unless events have told us better. */
void syscalls_snapshot(struct track *track, const struct event *event);
/* Ends an open call as unfinished; the thread's phase is then unknown. */
void syscalls_abandon(struct track *track, uint64_t at_ns);
/* The call that the thread was seen to enter and has not left, or NULL. */
const struct syscall *syscalls_open_call(const struct track *track);
bool syscalls_in_exec(const struct track *track);

/* mappings.c */

void mappings_add(struct model_builder *builder, const struct event *event);
void mappings_inherit(struct model_builder *builder, uint32_t child, uint32_t parent);
/* Ends, now, what was mapped up to `mapped_by_ns`. */
void mappings_end(struct model_builder *builder, uint32_t process, uint64_t mapped_by_ns);

/* samples.c */

void samples_add(struct model_builder *builder, const struct event *event);
/* Call this once the thread's syscalls are complete. */
void samples_finish(struct thread *thread);

/* evidence.c */

void evidence_throttle(struct model_builder *builder, const struct event *event);
void evidence_limit(struct model_builder *builder, const struct event *event);
void evidence_work(struct model_builder *builder, const struct event *event);
void evidence_cgroup(struct model_builder *builder, const struct event *event);
void evidence_affinity(struct model_builder *builder, const struct event *event);
void evidence_file(struct model_builder *builder, const struct event *event);
void evidence_faults(struct model_builder *builder, const struct event *event);
void evidence_interrupts(struct model_builder *builder, const struct event *event);
void evidence_steal(struct model_builder *builder, const struct event *event);
void evidence_trigger(struct model_builder *builder, const struct event *event);
void evidence_finish_thread(struct model_builder *builder, struct thread *thread);
void evidence_finish_cpu(struct cpu *cpu);

/* connections.c */

void connections_describe(struct model_builder *builder, const struct event *event);
void connections_transfer(struct model_builder *builder, const struct event *event);
void connections_retransmit(struct model_builder *builder, const struct event *event);
void connections_queue_full(struct model_builder *builder, const struct event *event);
/* Gives the threads those requests that have had a reply, and that no read has yet followed. */
void connections_keep_open_requests(struct model_builder *builder);
void connections_finish_thread(struct thread *thread);
void connections_fini(struct sockets *sockets);

/* bounded_requests.c */

void bounded_requests_add(struct model_builder *builder, const struct event *event);

/* disks.c */

void disks_add_request(struct model_builder *builder, const struct event *event);

/* titles.c. Processes are indexes into builder.processes. */

void titles_add(struct model_builder *builder, const struct event *event);
void titles_inherit(struct model_builder *builder, uint32_t child, uint32_t parent);
void titles_reset(struct model_builder *builder, uint32_t process);
/* This and machine_finish need the model's threads, processes and targets. */
void titles_finish(struct model_builder *builder);

/* machine.c */

void machine_wall_clock(struct model_builder *builder, const struct event *event);
void machine_service(struct model_builder *builder, const struct event *event);
void machine_finish(struct model_builder *builder);

/* probes.c */

void probes_add(struct model_builder *builder, const struct event *event);
/* Ends the thread's open spans as unfinished. */
void probes_abandon(struct track *track, uint64_t at_ns);
/* The same for every thread, now: any of them may have lost an exit. */
void probes_lose(struct model_builder *builder);
/* The event is an exit whose entry is not known. */
void probes_count_lone_exit(const struct model_builder *builder, struct track *track,
                            const struct event *event);

/* goroutine_calls.c */

void goroutine_calls_add(struct model_builder *builder, struct track *track,
                         const struct event *event);
/* Ends all that are open, as unfinished, and frees what is known of goroutines. */
void goroutine_calls_abandon(struct model_builder *builder);

/* losses.c */

void losses_add(struct model_builder *builder, const struct event *event);
/* Makes the thread unknown from any loss on its own CPU since it was last confirmed. */
void losses_apply_own(struct model_builder *builder, struct track *track);
/* The same for a loss on any CPU, once an event contradicts its state. True if there was one. */
bool losses_explain(struct model_builder *builder, struct track *track);
/* When the last loss so far ends; 0 if there was none. */
uint64_t losses_end_ns(const struct model_builder *builder);

/* Call this before relying on a thread's state. */
static inline void losses_settle(struct model_builder *builder, struct track *track)
{
    if (UNLIKELY(builder->lost_anywhere.losses.count))
        losses_apply_own(builder, track);
}

/* windows.c */

/* Ends the window that is full, or hands it over once its lookahead is full too. */
void windows_step(struct model_builder *builder);
void windows_apply_outline(const struct model_builder *builder, struct model *model);

/* facts.c */
/* Whether switches were recorded only for some tasks or CPUs. */
bool facts_leave_switches_out(const struct model_builder *builder);
/* Before any thread is finished. */
void facts_apply_to_cpus(struct model_builder *builder);
/* Before the thread is finished. */
void facts_apply_to_track(struct model_builder *builder, struct track *track);
/* Once the model has its threads and processes. */
void facts_apply_to_model(const struct model_facts *facts, struct model *model);
