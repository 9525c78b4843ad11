/*
 * Whose code one CPU ran and when, by the TSC, from the records in its PT event's own ring. They
 * come in order with the PT bytes, and a loss among them is seen.
 */
#pragma once

#include "base/vec.h"
#include "perf/record.h"

/* Bits. In a switch, or with tracing off, no user code is traced and there is no owner. */
enum owner_kind {
    OWNER_TARGET = 1 << 0,
    OWNER_OTHER = 1 << 1,
    OWNER_UNKNOWN = 1 << 2,
};

struct owned_time {
    uint64_t start_tsc;
    uint64_t end_tsc;
    enum owner_kind kind;
};

struct owner_judge {
    bool (*is_target)(void *context, uint32_t pid, uint64_t tsc);
    void *context;
};

/* Zero-initialise it, and set the first three. */
struct cpu_owners {
    uint64_t known_tsc;  /* the time of the latest record; at first, one before the enabling */
    size_t limit;        /* so many of the latest times are kept, or up to twice as many */
    bool needs_restarts; /* PT has no time of its own: a switch that does not restart it is unknown
                          */
    VEC(struct owned_time) times; /* ascending; neighbours differ in kind */
    uint64_t forgotten_tsc;
    uint32_t running_pid; /* if the latest record was a switch in */
    enum {
        AFTER_OTHER_RECORD,
        AFTER_SWITCH_IN,
        AFTER_SWITCH_OUT,
        AFTER_STOP
    } place;
};

void cpu_owners_fini(struct cpu_owners *owners);

/* Takes each record of the ring, with its time as a TSC value. */
void cpu_owners_add(struct cpu_owners *owners, const struct perf_record *record, uint64_t tsc,
                    const struct owner_judge *judge);
/* With the event disabled and its ring read: `has_lost` if the last records may be missing. */
void cpu_owners_end(struct cpu_owners *owners, bool has_lost, uint64_t now_tsc);

/* The kinds of all who may have run between those two times. */
uint32_t cpu_owners_between(const struct cpu_owners *owners, uint64_t start_tsc, uint64_t end_tsc);
/*
 * The kinds of all who may have run the code that PT dates from `start_tsc` to `end_tsc`, and that
 * no switch interrupted. Those dates may be early by `lag_ticks`.
 */
uint32_t cpu_owners_of_stretch(const struct cpu_owners *owners, uint64_t start_tsc,
                               uint64_t end_tsc, uint64_t lag_ticks);
