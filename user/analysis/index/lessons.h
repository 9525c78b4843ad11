/* What any part of a recording may teach about every other, so all of its models share it. */
#pragma once

#include "report/histogram.h"

struct call_site {
    struct histogram waits;
    uint64_t median_ns; /* 0 until it is needed */
};

struct call_sites {
    VEC(struct call_site);
    struct map by_key;
    size_t buckets; /* of all their histograms */
};

/* What the budgets of the attribution are made of. */
struct workload {
    size_t intervals;
    size_t slices;
    size_t waits; /* that may be stalls */
};

/* A thread's ticks, and the running time that they are a sample of. */
struct thread_ticks {
    uint64_t count;
    uint64_t first_ns;
    uint64_t running_ns;
    bool has_kernel; /* some fell into it */
};

/* Zero-initialised is empty. */
struct lessons {
    struct map lock_futexes; /* see locks.h */
    struct map descriptors;  /* by process and descriptor: whether it was accepted or connected */
    struct map callers;      /* pairs of threads, of which the first began their exchange */
    struct call_sites sites; /* see unusual_waits.c */
    struct map unpaired;     /* the connections whose requests cannot be told apart */
    VEC(struct histogram) endpoints; /* the durations of each one's requests */
    struct map endpoint_by_name;
    struct workload workload;       /* of all models; zero for one that is in no series */
    VEC(struct thread_ticks) ticks; /* by thread; empty for a model that is in no series */
    bool knows_endpoints;
    bool has_too_many_sites; /* so they were given up */
};

void call_sites_fini(struct call_sites *sites);
void lessons_fini(struct lessons *lessons);
