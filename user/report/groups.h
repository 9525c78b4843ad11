/* Findings of a kind, such as the stalls with one cause, function and main culprit. */
#pragma once

#include "report/finding.h"
#include "report/histogram.h"

struct finding_group {
    const char *key; /* made of names, so it is the same in every report that has this kind */
    struct histogram durations;
    struct rank rank;              /* of the longest */
    const struct finding *longest; /* NULL past report_explained_groups */
    size_t origin;                 /* the analysis's own index of the longest */
};

/* Zero-initialised is empty. By their longest, once ranked. */
struct finding_groups {
    struct finding_group *items;
    size_t count;
    size_t capacity;
    struct map by_key;
};

/* `key` is in the report's store. Gives the group if this is now its longest, and else NULL. */
struct finding_group *groups_count(struct finding_groups *groups, const char *key,
                                   struct rank rank);
void groups_merge(struct finding_groups *into, struct report_store *store,
                  const struct finding_groups *from);
/* Sorts them. Nothing is added afterwards. */
void groups_rank(struct finding_groups *groups);
void groups_fini(struct finding_groups *groups);

/* How many others lasted at least half as long as the longest. */
uint64_t group_count_alike(const struct finding_group *group);
