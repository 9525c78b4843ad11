/* Scheduler and syscall tracepoints, decoded from any format, to events. */
#pragma once

#include "input/import/samples.h"

enum tracepoint_kind {
    TRACEPOINT_OTHER,
    TRACEPOINT_SWITCH,      /* subject: prev; other: next; `state` */
    TRACEPOINT_WAKING,      /* subject: the woken; `target_cpu` */
    TRACEPOINT_WAKEUP,      /* likewise */
    TRACEPOINT_WAKEUP_NEW,  /* likewise */
    TRACEPOINT_MIGRATE,     /* subject; `target_cpu` is dest_cpu */
    TRACEPOINT_FORK,        /* subject: the child; other: the parent */
    TRACEPOINT_EXEC,        /* subject: pid, with the file's path as its name; other: old_pid */
    TRACEPOINT_EXIT,        /* subject */
    TRACEPOINT_RENAME,      /* subject, with newcomm; its tid may be TID_UNKNOWN */
    TRACEPOINT_RAW_ENTER,   /* raw_syscalls: `number`, `args`. The syscalls come last. */
    TRACEPOINT_RAW_EXIT,    /* `number`, `result` */
    TRACEPOINT_NAMED_ENTER, /* syscalls:sys_enter_NAME, likewise */
    TRACEPOINT_NAMED_EXIT,
};

/* A task as the payload gives it: always by its id in the root PID namespace. */
struct tracepoint_task {
    uint32_t tid;
    int16_t priority;
    const char *name; /* may be NULL */
};

struct tracepoint {
    enum tracepoint_kind kind;
    uint64_t time_ns;
    uint16_t cpu;                   /* or CPU_UNKNOWN */
    uint32_t pid;                   /* the sample's, in perf's PID namespace; 0 if not known */
    uint32_t tid;                   /* likewise; TID_UNKNOWN if not known */
    const char *name;               /* the sample's; may be NULL */
    uint32_t common_tid;            /* the payload's common_pid; TID_UNKNOWN if not known */
    uint8_t flags;                  /* its common_flags, which are known if common_tid is */
    const struct call_chain *chain; /* NULL if there is none */

    struct tracepoint_task subject;
    struct tracepoint_task other;
    enum thread_state state;
    uint32_t target_cpu;
    uint32_t number;
    uint64_t args[SYSCALL_ARGS];
    int64_t result;
};

#define FEED_RECENT_TASKS 1024

struct recent_task {
    uint32_t root_tid;
    struct known_task *task; /* NULL in a free slot */
};

/* Zero but for the first two, which are borrowed. */
struct tracepoint_feed {
    struct task_table *tasks;
    struct sample_feed *samples;
    uint32_t kinds;          /* a bit for each kind that the file is known to have */
    bool translates;         /* payload ids become those of perf's namespace */
    bool distrusts_sample;   /* the ids differ but were not learnt, so the payload's are used */
    bool lacks_wake_context; /* a waker may only have been interrupted */
    bool has_left_idle;      /* the idle task has been seen to leave a CPU */
    uint64_t switches;
    uint64_t unexpected_switches; /* the task that left was not the last to arrive */
    struct map local_tids;        /* by root id: pid << 32 | tid */
    VEC(uint32_t) running;        /* a tid for each CPU, or TID_UNKNOWN */
    struct recent_task recent[FEED_RECENT_TASKS];
    /* Optional. Called for an id that has not been learnt, to learn all that are still to come. */
    void (*learn_rest)(void *reader);
    void *reader;
};

/* "sched:sched_switch" and so on. For syscalls:*, also sets `number`. */
enum tracepoint_kind tracepoint_kind_of(const char *event_name, uint32_t *number);
/* prev_state as letters, such as "S", "R+" or "D|K", up to a space or the end. */
enum thread_state tracepoint_state_of_letters(const char *letters);
/* prev_state as a number, in the layout of Linux 4.14 and later. */
enum thread_state tracepoint_state_of_bits(uint64_t bits);

/* Optional: says in advance that the file has this kind, which else shows at its first event. */
void tracepoint_feed_expect(struct tracepoint_feed *feed, enum tracepoint_kind kind);
/*
 * Optional, in a pass before the events: one task's id in a payload and in its sample. If they
 * differ, perf ran in a PID namespace, and the model gets that namespace's ids. Without this pass
 * it gets the payloads' ids.
 */
void tracepoint_feed_learn(struct tracepoint_feed *feed, uint32_t root_tid, uint32_t pid,
                           uint32_t tid);
/* Events of that CPU are missing. */
void tracepoint_feed_lose(struct tracepoint_feed *feed, uint16_t cpu);
/* In time order. */
void tracepoint_feed_add(struct tracepoint_feed *feed, const struct tracepoint *point);
/* The model's id for the task that was running at any sample; TID_UNKNOWN if that is not known. */
uint32_t tracepoint_feed_current(struct tracepoint_feed *feed, const struct tracepoint *point);
void tracepoint_feed_fini(struct tracepoint_feed *feed);

static inline bool tracepoint_feed_has(const struct tracepoint_feed *feed,
                                       enum tracepoint_kind kind)
{
    return feed->kinds >> kind & 1;
}

/* Whether that kind marks the start of a wake-up: sched_waking, or sched_wakeup in its absence. */
static inline bool tracepoint_feed_starts_wake(const struct tracepoint_feed *feed,
                                               enum tracepoint_kind kind)
{
    return kind == TRACEPOINT_WAKING ||
           (kind == TRACEPOINT_WAKEUP && !tracepoint_feed_has(feed, TRACEPOINT_WAKING));
}

/* Whether tracepoint_feed_add has a use for the call chain of that kind. */
static inline bool tracepoint_feed_wants_chain(const struct tracepoint_feed *feed,
                                               enum tracepoint_kind kind)
{
    return kind == TRACEPOINT_SWITCH || tracepoint_feed_starts_wake(feed, kind);
}
