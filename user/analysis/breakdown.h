/* A window's critical path, summed up: its parts by cause, and the culprits of each. */
#pragma once

#include "analysis/attribute.h"

/*
 * A segment that another thread spent stalled is waker_delayed, with that stall as its root cause.
 * What a lock's holder did otherwise belongs to the wait for the lock.
 */
struct part {
    uint8_t cause;      /* enum cause */
    uint8_t root_cause; /* likewise */
    bool is_stall;
    bool is_own; /* the root cause is the thread's own */
    uint64_t share_ns;
    struct segment root;  /* the longest piece of the root cause */
    uint64_t root_ns;     /* all pieces of that one's thread */
    struct window extent; /* from the first of those to the last */
    size_t first_culprit; /* in the blame; the largest comes first */
    size_t culprit_count;
};

struct breakdown {
    const struct attributor *attributor;
    struct attribute_options options;
    struct path path;
    struct blame blame;
    VEC(struct part) parts; /* largest first */
    uint64_t stalled_ns;
    uint64_t tracer_ns;
    struct window stalled; /* from the first stalled segment to the last */
};

void breakdown_init(struct breakdown *breakdown, const struct attributor *attributor);
void breakdown_fini(struct breakdown *breakdown);

/* Replaces what it held. Leaves the culprits, and the parts' members from root_ns on, to the next.
 */
void breakdown_find_parts(struct breakdown *breakdown, const struct thread *thread,
                          struct window window, struct attribute_options options);
void breakdown_find_culprits(struct breakdown *breakdown);

/* The largest part that is a stall, or NULL. */
const struct part *breakdown_main_stall(const struct breakdown *breakdown);
/* The thread's own segment or sleep in which that part mostly happened. */
const struct segment *breakdown_own_segment(const struct breakdown *breakdown,
                                            const struct part *part);

static inline struct culprit *part_culprits(const struct breakdown *breakdown,
                                            const struct part *part)
{
    return part->culprit_count ? &breakdown->blame.culprits.items[part->first_culprit] : NULL;
}
