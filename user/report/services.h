/* The targets' time by service, and who held each service up. */
#pragma once

#include "report/finding.h"

/* Threads of one service whose names differ only in a number, such as a build's compilers. */
struct service_culprit {
    const char *key;             /* made of names */
    struct report_culprit worst; /* the largest share of any one stall */
    uint64_t share_ns;
    uint64_t stalls;
    bool is_several;
};

struct service_total {
    const struct service *service; /* NULL for the targets that have none */
    uint64_t stalls;
    uint64_t stalled_ns;
    uint64_t longest_ns;
    VEC(struct report_share) causes; /* each counts the stalls in which it is the largest part */
    VEC(struct service_culprit) culprits;
    /* services_rank sums these from the report's threads. */
    uint64_t threads;
    uint64_t syscalls;
    struct state_times times;
};

/* Zero-initialised is empty. Once ranked, it and its lists have the most stalled time first. */
struct service_totals {
    struct service_total *items;
    size_t count;
    size_t capacity;
    struct map by_name;
};

struct report;

/* `service` is in the report's store, or NULL. The result moves at the next call. */
struct service_total *services_total_of(struct service_totals *totals,
                                        const struct service *service);
/* `cause` is in the report's store. */
void service_add_cause(struct service_total *total, struct report_share cause);
void services_merge(struct service_totals *into, struct report_store *store,
                    const struct service_totals *from);
/* Call it once the threads are sorted. Nothing is added afterwards. */
void services_rank(struct report *report);
void services_fini(struct service_totals *totals);

/* "(no service)" for NULL. */
const char *service_name(const struct service *service);
