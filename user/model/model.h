/*
 * What happened, indexed by thread and by CPU. Frozen once built, so any thread may read it.
 * Every vector is in time order.
 */
#pragma once

#include "base/map.h"
#include "base/string_pool.h"
#include "base/window.h"
#include "model/requests.h"
#include "trace/address_space.h"
#include "trace/event.h"
#include "trace/service.h"
#include "trace/wall_clock.h"

#define THREAD_IDLE_TASK 0 /* stands for every CPU's idle task, and has no intervals */
#define THREAD_NONE UINT32_MAX

enum interval_flags {
    INTERVAL_OPEN_START = 1 << 0, /* it began before we could see it */
    INTERVAL_PREEMPTED = 1 << 1,  /* runnable because it was switched out, not woken */
    INTERVAL_IO_WAIT = 1 << 2,
    INTERVAL_LOST = 1 << 3,    /* unknown because events were lost, or a switch went unreported */
    INTERVAL_REFAULT = 1 << 4, /* its I/O is for a page that was evicted while in use */
};

/*
 * A time in one state, up to the next interval's start; see interval_end_ns. A sleep lasts
 * until the thread is on a run queue, so the time from woken_ns to its end is the wake-up delay.
 * A runnable thread that migrates gets a new interval.
 */
struct interval {
    uint64_t start_ns;
    uint64_t woken_ns; /* sleeps: when the wake-up began, within the interval; 0 if unseen */
    thread_id waker;   /* sleeps: the task on waker_cpu then, or THREAD_NONE */
    uint16_t cpu;      /* running on, queued for, or last run on; or CPU_UNKNOWN */
    uint16_t waker_cpu;
    uint16_t context_number; /* sleeps: with `context`, what woke it */
    uint8_t context;         /* enum context_kind; `waker` is to blame only if CONTEXT_TASK */
    uint8_t state;           /* enum thread_state, never THREAD_DEAD */
    uint8_t flags;           /* enum interval_flags */
    int16_t priority;
};

enum syscall_flags {
    SYSCALL_OPEN_START = 1 << 0, /* its entry is not in the model, so it has no arguments */
    SYSCALL_UNFINISHED = 1 << 1, /* its exit was not seen, so it has no result */
    /* It spans only the call's waits: it began earlier and ended later. It has no result either. */
    SYSCALL_WAITS_ONLY = 1 << 2,
    SYSCALL_AFTER_WAKING = 1 << 3, /* with that: the thread woke another since its last call */
};

struct syscall {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t args[SYSCALL_ARGS];
    int64_t result;
    uint32_t number;
    uint8_t abi;   /* enum syscall_abi */
    uint8_t flags; /* enum syscall_flags */
};

/* Either stack may be NULL. Both belong to whoever built the model, and must outlive it. */
struct sample {
    uint64_t time_ns;
    const struct stack *user;
    const struct stack *kernel;
    const char *event_name; /* SAMPLE_MARK only */
    uint8_t kind;           /* enum sample_kind */
    uint8_t flags;          /* enum sample_flags */
};

enum probe_flags {
    PROBE_OPEN_START = 1 << 0, /* its entry is not in the model */
    PROBE_UNFINISHED = 1 << 1, /* nor its exit: it was still running, or left by a jump or throw */
    PROBE_LANDED = 1 << 2,     /* but it ends where that jump or throw was seen to land */
};

/* One call of a probed function. */
struct probe_span {
    uint64_t start_ns;
    uint64_t end_ns;
    const struct function *function;
    uint8_t flags; /* enum probe_flags */
};

/*
 * A probed call that is no part of a thread's stack: a goroutine's, or one of which only the exit
 * was seen, whose window is empty. It belongs to the thread that ended it.
 */
struct loose_call {
    struct window window;
    const struct function *function;
    thread_id first_thread;
    uint8_t flags; /* enum probe_flags */
};

/* A CPU quota held the thread during its runnable wait that ended at, or just before, end_ns. */
struct throttle {
    uint64_t end_ns;
    uint64_t throttled_ns; /* of that wait, as the kernel counted; may exceed it a little */
    uint64_t quota_ns;
    uint64_t period_ns;
    const char *cgroup; /* the path of the one whose quota ran out; "(id 57)" if that was lost */
    uint32_t group;     /* its id */
};

/* A limit on memory, I/O or dirty pages held the thread. model/limits.h knows the settings. */
struct limit_hold {
    struct window window;
    uint64_t value;
    const char *cgroup; /* as in a throttle; "" for a limit of the whole machine */
    uint32_t group;
    uint32_t device; /* the kernel's dev_t, or 0 */
    uint8_t setting; /* enum limit_setting */
    uint8_t effect;  /* enum limit_effect */
};

struct note {
    uint64_t time_ns;
    const char *text;
};

/* Things that followed each other closely, and together took busy_ns of [start_ns, end_ns). */
struct burst {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t busy_ns;
    uint32_t count;
};

/* A long run of faults comes as several bursts. A fault's waits count as busy. */
struct fault_burst {
    struct burst burst;
    uint32_t major_count;
    uint32_t reclaim_count; /* calls of direct reclaim, which `count` leaves out */
    uint64_t compaction_ns; /* of the busy time, in direct compaction */
};

/* Recorded only while a target, or a thread that it may wait for, has or wants the CPU. */
struct interrupt_burst {
    struct burst burst;
    const char *name; /* of a device's handler, else "" */
    uint16_t context_number;
    uint8_t context; /* enum context_kind */
};

/* An amount, somewhere within the sched slice that ended at, or just before, time_ns. */
struct steal {
    uint64_t time_ns;
    uint64_t stolen_ns;
};

/* Why a thread is stopped, traced or frozen in the interval that includes time_ns. */
struct stop {
    uint64_t time_ns;
    thread_id by;   /* the signal's sender, the debugger or who froze it; or THREAD_NONE */
    uint8_t kind;   /* enum stop_kind */
    uint8_t signal; /* STOP_SIGNAL; 0 if unknown */
};

/* In a series of models (windows.h): the part of a thread's life that this one no longer holds. */
struct forgotten {
    uint64_t until_ns; /* what came before may be missing */
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t blocked_ns;
    uint64_t syscalls;
};

/*
 * The times that a thread spent outside the traced cgroup, in order. The last may end at
 * UINT64_MAX, and takes in all that come after it.
 */
struct absences {
    struct window items[3];
    size_t count;
};

struct thread {
    uint32_t pid;
    uint32_t tid;                /* the last one: a thread that execs swaps tids with its leader */
    const char *name;            /* the last one; never NULL */
    uint32_t process;            /* index into model.processes */
    const struct process *owner; /* that process */
    const struct service *service; /* its last, or its last as a target; NULL if none is known */
    bool shows_service;            /* it is not the one that all targets share */
    bool goes_by_title;            /* its process's title says more than its name */
    thread_id parent;              /* that made it during the recording; else THREAD_IDLE_TASK */
    bool is_target;
    bool was_throttled; /* at any time in the recording */
    bool is_kernel_thread;
    bool is_tracer; /* a thread of the program that made the recording */
    bool died;      /* at end_ns; else that is the end of the recording */
    uint64_t start_ns;
    uint64_t end_ns;
    struct absences absences;
    struct forgotten forgotten;
    uint64_t launched_ns; /* of its exec, if it has TASK_LAUNCHED; else 0 */
    uint64_t settled_ns;  /* unless the model is the last: later ones agree on spans before this */
    VEC(struct interval) intervals; /* cover [start_ns, end_ns), but for what is forgotten */
    VEC(struct syscall) syscalls;   /* do not overlap */
    VEC(struct sample) samples;
    VEC(struct probe_span) probes;      /* by start, outermost first; properly nested */
    VEC(struct loose_call) loose_calls; /* by their ends */
    uint32_t quota_groups[2]; /* its innermost and outermost cgroup that has a quota; or 0 */
    VEC(struct throttle) throttles;
    VEC(struct note) affinities; /* "0-3,8", as seen at the end of a long runnable wait, if new */
    VEC(struct note) files;      /* dated within the syscall that waited for the file */
    VEC(struct fault_burst) faults; /* do not overlap */
    VEC(struct stop) stops;
    VEC(struct transfer) transfers;
    VEC(struct request) requests;  /* by their ends */
    VEC(struct limit_hold) limits; /* by their ends; they may overlap */
    VEC(struct note) works;        /* a kworker's, as seen at ticks and when it woke a thread */
};

struct process {
    uint32_t pid;
    const char *name;  /* its leader's */
    const char *title; /* "cc1 big.c", or what the titles that it set have in common; or NULL */
    VEC(struct note) titles; /* those that came with its stacks; see model/titles.h */
    struct address_space mappings;
};

/*
 * Who had a CPU, up to the next slice's start or the end of the recording. A change of priority or
 * policy begins a new slice of the same thread.
 */
struct sched_slice {
    uint64_t start_ns;
    thread_id thread; /* THREAD_NONE where unknown */
    int16_t priority;
    uint8_t policy; /* the kernel's SCHED_* number; 0 also where unknown */
};

struct cpu {
    VEC(struct sched_slice) slices;
    VEC(struct interrupt_burst) interrupts; /* by start; those of different sources may overlap */
    VEC(struct steal) steals;
    uint64_t forgotten_ns; /* in a series of models: there were slices before this first one */
};

struct disk_request {
    uint64_t submitted_ns;
    uint64_t issued_ns; /* to the driver */
    uint64_t end_ns;
    const char *file; /* with DISK_BY_KERNEL, the last names of these two; each may be NULL */
    const char *cgroup;
    thread_id owner; /* who dirtied what it writes back, else who submitted it; or THREAD_NONE */
    uint32_t disk;   /* index into model.disks */
    uint32_t size_bytes;
    uint16_t weight; /* in a flood it stands for so many */
    uint16_t cpu;    /* where it completed */
    uint8_t flags;   /* enum disk_flags */
};

struct disk {
    const char *name;
    uint32_t device;                   /* the kernel's dev_t */
    VEC(struct disk_request) requests; /* by their ends */
};

struct gap {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count;
    uint16_t cpu;
    enum lost_kind what;
};

/* A thread had a tid from start_ns on. */
struct tid_use {
    uint64_t tid;
    uint64_t start_ns;
    thread_id thread;
};

/* What made the flight recorder save this recording. */
struct trigger {
    const char *spec;
    uint64_t time_ns;
    uint64_t duration_ns;     /* of what a timed trigger measured, up to time_ns; else 0 */
    uint64_t freeze_delay_ns; /* until Intel PT was stopped, or would have been */
    thread_id thread;         /* may be THREAD_NONE */
    bool has_indicator;       /* magic_trace_stop_indicator's arguments: */
    uint64_t start_tsc;
    uint64_t value; /* without the indicator, a fatal signal or 0 */
};

struct model_counts {
    uint64_t kernel_events;
    uint64_t switches;
    uint64_t samples;
    uint64_t lost_kernel_events;
    uint64_t lost_samples;
    uint64_t lost_probe_hits;
};

struct model {
    uint64_t start_ns;
    uint64_t end_ns;
    /* For one of a series (windows.h); else 0. Its counts and gaps are all those so far. */
    uint64_t owned_from_ns;    /* 0 in the first */
    uint64_t owned_until_ns;   /* 0 in the last */
    uint64_t recording_end_ns; /* 0 until it is known */
    bool has_samples;
    uint64_t sample_period_ns; /* between a running thread's ticks; 0 if not known */
    bool is_cut_off;           /* the file ends early, or is damaged from some point on */
    bool has_wakeups;          /* else a sleep includes the wait for a CPU that follows it */
    bool has_waits_only; /* syscalls that never left the CPU are missing; see SYSCALL_WAITS_ONLY */
    bool lacks_wake_context; /* a waker in CONTEXT_TASK may only have been interrupted */
    bool lacks_times;        /* the input has none, so each thread's samples are evenly spaced */
    bool has_services;       /* some thread has one */
    const char *host;        /* these two may be NULL */
    const char *kernel;
    struct wall_clock wall_clock;
    VEC(struct thread) threads;
    VEC(struct process) processes;
    VEC(struct cpu) cpus;
    VEC(struct disk) disks;
    VEC(struct gap) gaps;
    VEC(struct trigger) triggers;
    VEC(struct unpaired) unpaired;
    VEC(struct tid_use) tid_uses; /* by tid, then time; for model_find_thread */
    struct model_counts counts;
    struct string_pool strings;
};

void model_free(struct model *model);
/* Frees what happened, and keeps who was there. */
void model_drop_events(struct model *model);

static inline bool model_is_last(const struct model *model)
{
    return !model->owned_until_ns;
}

static inline struct window model_owned(const struct model *model)
{
    return (struct window){model->owned_from_ns,
                           model_is_last(model) ? UINT64_MAX : model->owned_until_ns};
}

/* Whatever is counted or reported belongs to the one model that owns the moment of its end. */
static inline bool model_owns(const struct model *model, uint64_t at_ns)
{
    return at_ns >= model->owned_from_ns && (model_is_last(model) || at_ns < model->owned_until_ns);
}

static inline uint64_t interval_end_ns(const struct thread *thread, const struct interval *interval)
{
    return interval == vec_last(&thread->intervals) ? thread->end_ns : interval[1].start_ns;
}

static inline uint64_t sched_slice_end_ns(const struct model *model, const struct cpu *cpu,
                                          const struct sched_slice *slice)
{
    return slice == vec_last(&cpu->slices) ? model->end_ns : slice[1].start_ns;
}

/* Whether a target spent all of that time outside the traced cgroup, and so has no findings there.
 */
static inline bool thread_was_absent(const struct thread *thread, struct window window)
{
    for (size_t i = 0; i < thread->absences.count; i++)
        if (window.start_ns >= thread->absences.items[i].start_ns &&
            window.end_ns <= thread->absences.items[i].end_ns)
            return true;
    return false;
}

static inline bool thread_has_whole_syscalls(const struct thread *thread)
{
    return thread->syscalls.count && !(thread->syscalls.items[0].flags & SYSCALL_WAITS_ONLY);
}

/* Whatever seems to begin then may have begun earlier. */
static inline bool thread_forgot_before(const struct thread *thread, uint64_t at_ns)
{
    return thread->forgotten.until_ns && at_ns <= thread->forgotten.until_ns;
}

static inline bool state_is_blocked(enum thread_state state)
{
    return state > THREAD_RUNNABLE && state != THREAD_DEAD;
}

static inline bool interval_is_off_cpu(const struct interval *interval)
{
    return interval->state != THREAD_RUNNING && interval->state != THREAD_UNKNOWN;
}

/* Each is NULL where nothing was recorded, and borrowed until the model is freed. */
const struct interval *thread_interval_at(const struct thread *thread, uint64_t at_ns);
const struct syscall *thread_syscall_at(const struct thread *thread, uint64_t at_ns);
const struct sched_slice *model_slice_at(const struct model *model, uint16_t cpu, uint64_t at_ns);
const struct mapping *process_mapping_at(const struct process *process, uint64_t address,
                                         uint64_t at_ns);
/* Whether a target has this pid or tid. */
bool model_has_target(const struct model *model, uint32_t id);
/* The thread that had this tid then, or nearest to then; THREAD_NONE if none ever did. */
thread_id model_find_thread(const struct model *model, uint32_t tid, uint64_t at_ns);
