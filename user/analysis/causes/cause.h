/*
 * What a cause is made of. Each has a file of its own in this folder and a row in table.inc, and
 * fills in only the members that apply to it.
 */
#pragma once

#include "analysis/causes/story.h"

/* A time for which a thread was blocked, as it is offered to each cause. */
struct sleep {
    const struct thread *thread;
    const struct interval *interval;
    struct window window;
    const struct syscall *call; /* may be NULL */
    uint32_t roles;             /* of the call */
    const struct thread *waker; /* NULL unless another task ended it */
    struct code_place place;    /* as sampled */
};

/* What a cause takes of a thread's time on a CPU or in a run queue. */
struct claim {
    struct window taken;
    uint64_t resume_ns; /* where to look for the next; at or after the end of `taken` */
};

struct fact_key {
    const char *key;
    bool is_list;
};

struct cause_rules {
    const char *name;
    const char *meaning; /* "others had its CPU" */
    bool is_stall;
    bool hands_over; /* such a sleep is explained by its waker, who is then the culprit */
    bool may_blame_itself;

    /* ---- Recognising it ---- */
    bool (*claims_sleep)(const struct model_index *index, const struct sleep *sleep);
    /* Its first claim within a running or runnable thread's window. */
    bool (*claims_within)(const struct model_index *index, const struct segment *rest,
                          struct claim *claim);
    /* Whether those who wait for a CPU have this cause while the slice lasts. */
    bool (*claims_slice)(const struct model_index *index, const struct sched_slice *slice);
    /* A sleep that it claimed kept the thread from no work. */
    bool (*is_harmless)(const struct model_index *index, const struct sleep *sleep);
    /* Two pieces with this cause are one stall, though the thread ran between them. */
    bool (*continues)(const struct model_index *index, const struct segment *last,
                      const struct segment *next);
    /* Who kept a sleep going from its start to *until_ns, before its waker did; NULL for nobody. */
    const struct thread *(*held_first_by)(const struct model_index *index,
                                          const struct segment *sleep, uint64_t *until_ns);

    /* ---- Explaining it ---- */
    void (*blame)(struct blame *blame, const struct segment *segment);
    /* Sets the summary, and adds lines and facts. */
    void (*describe)(struct story *story, const struct cause_view *view);
    void (*advise)(struct story *story, const struct cause_view *view);
    const struct fact_key *facts; /* those that it may add; ends with a NULL key */
};

#define CAUSE(tag, name) extern const struct cause_rules name##_rules;
#include "analysis/causes/table.inc"
#undef CAUSE

extern const struct cause_rules *const cause_table[CAUSES];

static inline const char *cause_name(enum cause cause)
{
    return cause_table[cause]->name;
}

static inline bool sleep_is_uninterruptible(const struct sleep *sleep)
{
    return sleep->interval->state == THREAD_UNINTERRUPTIBLE;
}
