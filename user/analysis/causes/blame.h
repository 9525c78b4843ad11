/* Adds up whose doing a stall was. */
#pragma once

#include "analysis/causes/segment.h"
#include "analysis/index/places.h"

enum culprit_role {
    CULPRIT_RAN,     /* it had the CPU, or spent the quota */
    CULPRIT_HELD,    /* it held what the thread waited for, and woke it at woken_ns */
    CULPRIT_STALLED, /* the thread waited for it, and nobody else held it up */
    CULPRIT_ACTED,   /* it did something at one moment, such as sending SIGSTOP */
};

struct culprit {
    const struct thread *thread;
    uint64_t share_ns;
    struct window extent; /* from its first charge to its last */
    /* These are of its largest charge. */
    struct window window;
    uint64_t woken_ns;
    const struct interval *interval; /* CULPRIT_STALLED */
    int16_t priority;                /* CULPRIT_RAN */
    uint8_t policy;                  /* likewise */
    uint8_t role;                    /* enum culprit_role */
};

struct blame {
    const struct model_index *index;
    VEC(struct culprit) culprits;
    size_t first;     /* charges add up among the culprits from here on */
    uint32_t *places; /* by thread: where in `culprits` it was last put */
    /* A window of whole_ns may look at so many sched slices; beyond that, shares are estimates. */
    size_t slice_limit;
    uint64_t whole_ns;
    /* Charges for observed_ns are scaled up to stands_for_ns. */
    uint64_t observed_ns;
    uint64_t stands_for_ns;
};

void blame_init(struct blame *blame, const struct model_index *index);
void blame_fini(struct blame *blame);

/* `charge` has a thread, share, window and role, and what goes with the role. */
void blame_charge(struct blame *blame, const struct culprit *charge);
void blame_charge_slice(struct blame *blame, const struct slice_walk *walk, uint64_t share_ns);
/* A walk with this segment's share of the slice limit. */
struct slice_walk blame_walk(const struct blame *blame, const struct segment *segment, uint16_t cpu,
                             struct window window);

/* Adds a culprit from another blame. The first that was added of a thread describes it. */
void blame_add_up(struct blame *blame, const struct culprit *added);

/* Puts the `wanted` largest shares first, in order. */
void culprits_rank_first(struct culprit *culprits, size_t count, size_t wanted);
/* Largest share first, for qsort. */
int culprit_compare(const void *left, const void *right);
/* With what it was mostly doing. Borrows from the model. */
struct report_culprit culprit_for_report(const struct model_index *index,
                                         const struct culprit *culprit);
