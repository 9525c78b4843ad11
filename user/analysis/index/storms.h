/* Storms: bursts of interrupts or faults that follow each other closely, joined. */
#pragma once

#include "base/window.h"
#include "model/model.h"

struct storm {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t busy_ns;
};

/* In time order, without overlaps. Zero-initialised is empty. */
struct storms {
    struct storm *items;
    size_t count;
    size_t capacity;
};

static inline struct window storm_window(const struct storm *storm)
{
    return (struct window){storm->start_ns, storm->end_ns};
}

/* It takes most of its window, and at least that long. */
static inline bool storm_is_heavy(const struct storm *storm, uint64_t least_ns)
{
    return storm->busy_ns >= least_ns && is_most_of(storm->busy_ns, window_ns(storm_window(storm)));
}

/* Bursts come in order of their starts. */
void storms_add(struct storms *storms, const struct burst *burst);
/* All of a thread's. A storm of `least_ns` goes on across a preemption between two faults. */
void storms_add_faults(struct storms *storms, const struct thread *thread, uint64_t least_ns);
void storms_keep_heavy(struct storms *storms, uint64_t least_ns);
/* NULL between storms. */
const struct storm *storms_at(const struct storms *storms, uint64_t at_ns);
