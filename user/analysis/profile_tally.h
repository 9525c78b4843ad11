/* Adds up time by the model's own stacks, so that each is named and copied to a report once. */
#pragma once

#include "analysis/index/places.h"
#include "report/profile.h"

struct spent_time {
    const struct thread *thread;
    const char *cause; /* static */
    struct code_place place;
    const struct syscall *call; /* stands in for a missing kernel stack; may be NULL */
    bool is_on_cpu;
    bool is_idle;
    uint64_t time_ns;
    uint64_t count;
};

/* Zero-initialised is empty. */
struct profile_tally {
    VEC(struct spent_time) sums;
    struct map by_key;
};

void profile_tally_add(struct profile_tally *tally, struct spent_time spent);
/* Leaves it empty, and holding no memory. With `pools_threads`, those of one name count as one. */
void profile_tally_move(struct profile_tally *tally, struct profile *profile,
                        struct report_store *store, bool pools_threads);
