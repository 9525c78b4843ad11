/* The requests to each address or function, and what the slow ones have that the typical one lacks.
 */
#pragma once

#include "report/groups.h"
#include "report/profile.h"
#include "report/series.h"
#include "trace/request.h"

/* The steps of all paths that have the same causes, process name and function. */
struct excess_part {
    const char *key;
    uint64_t slow_ns;    /* estimates of its sum over the slow requests, */
    uint64_t typical_ns; /* and over a sample of typical ones */
    uint64_t share_ns;   /* of the endpoint's excess, once the report is finished */
    uint64_t longest_ns; /* in one slow request, which the rest describe */
    const char *cause;
    const char *root_cause;
    struct report_task task;
    const char *function; /* may be NULL */
    const char *text;
};

struct report_endpoint {
    const char *name;
    enum request_source source;
    struct histogram durations;
    struct series series;
    struct profile slow_paths;    /* the critical paths of the slow requests, */
    struct profile typical_paths; /* and of a sample of the others */
    uint64_t typical_ns;          /* the median; 0 where all requests are slow */
    uint64_t slow_count;
    uint64_t excess_ns;            /* of the slow ones over typical_ns, in all */
    VEC(struct excess_part) parts; /* largest first; their shares add up to the excess */
    struct map part_by_key;
    VEC(const struct finding *) slowest;
    struct finding_groups groups; /* of slow requests, by their largest part */
    uint64_t unpaired_counts[UNPAIRED_REASONS];
};

/* Those with slow requests come first, by their slowest; then the busiest. */
struct report_endpoints {
    VEC(struct report_endpoint);
    struct map by_name;
};

/* Each adds one if there is none. The result lasts until the next is added. */
struct report_endpoint *endpoints_find(struct report_endpoints *endpoints,
                                       struct report_store *store, const char *name,
                                       enum request_source source);
/* `key` is in the report's store. */
struct excess_part *endpoint_part(struct report_endpoint *endpoint, const char *key);

void endpoints_merge(struct report_endpoints *into, struct report_store *store,
                     const struct report_endpoints *from);
/* Shares out each excess, and sorts. Nothing is added afterwards. */
void endpoints_rank(struct report_endpoints *endpoints, struct report_store *store, uint32_t top);
void endpoints_fini(struct report_endpoints *endpoints);
