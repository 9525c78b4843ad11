/*
 * One window of one thread's time, explained: a stall, a run, a wait, a probed call, a request, a
 * command's life or what a trigger timed. All its pointers lead into a report's store. Names are
 * raw bytes; `text` members are already escaped for a terminal.
 */
#pragma once

#include "base/window.h"
#include "report/store.h"

struct report_task {
    uint32_t pid;
    uint32_t tid;
    const char *name;              /* NULL for no thread */
    const char *title;             /* of its process; may be NULL */
    const struct service *service; /* may be NULL */
    bool goes_by_title;            /* these two are as in struct thread */
    bool shows_service;
};

struct state_times {
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t blocked_ns;
    uint64_t unknown_ns;
};

static inline void state_times_add(struct state_times *sum, struct state_times added)
{
    sum->running_ns += added.running_ns;
    sum->runnable_ns += added.runnable_ns;
    sum->blocked_ns += added.blocked_ns;
    sum->unknown_ns += added.unknown_ns;
}

/* Where in its code a thread was. Each pointer may be NULL. */
struct report_place {
    const char *syscall;
    const char *work; /* of a kworker */
    const struct stack *stack;
    const struct stack *kernel_stack;
    const struct function *function; /* the frame of `stack` that names it */
    bool is_partial;                 /* `stack` lacks its outer frames */
    bool is_inferred;                /* `stack` is from a nearby moment, and so a guess */
};

struct report_culprit {
    struct report_task task;
    uint64_t share_ns;
    uint64_t start_ns; /* when it first was in the way */
    struct report_place place;
    const char *policy; /* NULL unless it had the CPU, and its policy is known */
    bool has_nice;
    bool has_rt_priority;
    int16_t nice;
    int16_t rt_priority;
};

/* A thread that the one before it in a chain waited for. */
struct report_link {
    struct report_task task;
    const char *cause;
    uint64_t stalled_ns;
    struct report_place place;
};

/* All of the window that has the same cause and root cause. */
struct report_part {
    const char *cause;
    const char *root_cause;  /* differs from `cause` where another thread was held up */
    struct report_task task; /* the thread that had most of the root cause */
    uint64_t share_ns;
    bool is_stall;
    const char *text; /* "it waited for CPU 0, which ran backup (6) in compress_block" */
};

/* A piece of a critical path. */
struct report_step {
    struct window window;
    struct report_task task;
    const char *cause;
    const char *root_cause; /* what the thread did, where the cause is queued or lock_wait */
    struct report_place place;
    STORED(struct report_culprit) culprits;
    const char *peer; /* the server that it waited for, or NULL */
    uint32_t retransmits;
    bool is_estimate; /* it stands for many short steps, and tells of the longest */
};

struct report_share {
    const char *name;
    uint64_t share_ns;
    uint64_t count;
};

enum fact_type {
    FACT_NONE, /* the key does not apply */
    FACT_NUMBER,
    FACT_TEXT,
    FACT_SHARES,
    FACT_OBJECT,
};

/* Evidence for programs. A writer needs to know the types, and none of the keys. */
struct report_fact {
    const char *key;
    enum fact_type type;
    int64_t number;
    const char *name;
    STORED(struct report_share) shares;
    STORED(struct report_fact) members; /* FACT_OBJECT; each is a number, a text or none */
};

/* Evidence for people: a row of the text report, or an argument of a slice. */
struct report_line {
    const char *key;   /* comes once in a finding */
    const char *label; /* "" continues the line before */
    const char *text;
};

struct finding {
    struct report_task task;
    struct window window;
    uint64_t duration_ns;      /* by which its list is ranked; may leave out some of the window */
    uint64_t stalled_ns;       /* the sum of the parts that are stalls */
    uint64_t longest_stall_ns; /* runs: the most that one stall took of the window */
    uint64_t ready_ns;         /* runs: when it was woken for it; the parts count from there */
    const char *caller;        /* runs: a function around the place's that has nearly all ticks */
    uint64_t usual_ns;         /* waits and calls: the median of their kind */
    bool is_endless;           /* runs: it fills most of the recording, and no wait ends it */
    bool began_earlier;        /* stalls and runs: it may reach back further than was kept */
    bool is_inferred;          /* stalls: the cause is a guess, which a line names */
    bool is_unproven;          /* stalls: it may have been running, or idle */
    struct state_times times;
    struct report_place place;
    struct report_task waker;               /* waits */
    const char *remark;                     /* follows the thread and time in a list; may be "" */
    const char *advice;                     /* may be NULL */
    STORED(struct report_part) parts;       /* largest first */
    STORED(struct report_link) chain;       /* of the first part, from the waker to the root */
    STORED(struct report_culprit) culprits; /* of all parts, largest first */
    STORED(struct report_fact) facts;       /* about the first part's root */
    STORED(struct report_line) lines;
    STORED(struct report_step) path; /* requests and commands; it partitions the window */
    const char *peer;                /* requests: the client, already escaped; may be NULL */
    uint32_t process_count;          /* commands: on the path. The parts are the largest of them */
};

/* Longest first. Ties go by time and tid, so that no list depends on the order of threads. */
struct rank {
    uint64_t duration_ns;
    uint64_t start_ns;
    uint32_t tid;
};

int rank_compare(struct rank a, struct rank b);
struct rank finding_rank(const struct finding *finding);
/* For qsort, on pointers to findings. */
int finding_compare(const void *left, const void *right);
/* Whether they are of one thread, and each has most of the other's time. */
bool findings_coincide(const struct finding *a, const struct finding *b);

/* Copies into a store, with all that they point to. A NULL finding gives NULL. */
struct report_task task_copy(struct report_store *store, struct report_task task);
struct report_place place_copy(struct report_store *store, struct report_place place);
struct report_culprit culprit_copy(struct report_store *store, struct report_culprit culprit);
const struct finding *finding_copy(struct report_store *store, const struct finding *finding);
