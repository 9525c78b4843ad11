#include "report/groups.h"

static struct finding_group *group_for(struct finding_groups *groups, const char *key)
{
    if (!map_get(&groups->by_key, (uintptr_t)key)) {
        *vec_add(groups) = (struct finding_group){.key = key};
        map_set(&groups->by_key, (uintptr_t)key, groups->count);
    }
    return &groups->items[map_get(&groups->by_key, (uintptr_t)key) - 1];
}

static bool takes_lead(struct finding_group *group, struct rank rank)
{
    if (group->durations.count && rank_compare(rank, group->rank) >= 0)
        return false;
    group->rank = rank;
    return true;
}

struct finding_group *groups_count(struct finding_groups *groups, const char *key, struct rank rank)
{
    struct finding_group *group = group_for(groups, key);
    const bool is_longest = takes_lead(group, rank);
    histogram_add(&group->durations, rank.duration_ns);
    return is_longest ? group : NULL;
}

void groups_merge(struct finding_groups *into, struct report_store *store,
                  const struct finding_groups *from)
{
    vec_foreach(added, from) {
        struct finding_group *group = group_for(into, store_text(store, added->key));
        if (takes_lead(group, added->rank))
            group->longest = finding_copy(store, added->longest);
        histogram_merge(&group->durations, &added->durations);
    }
}

static int compare_groups(const void *left, const void *right)
{
    const struct finding_group *a = left, *b = right;
    return rank_compare(a->rank, b->rank);
}

void groups_rank(struct finding_groups *groups)
{
    map_fini(&groups->by_key);
    vec_sort(groups, compare_groups);
}

void groups_fini(struct finding_groups *groups)
{
    vec_foreach(group, groups)
        histogram_fini(&group->durations);
    map_fini(&groups->by_key);
    vec_fini(groups);
}

uint64_t group_count_alike(const struct finding_group *group)
{
    return histogram_count_from(&group->durations, (group->rank.duration_ns + 1) / 2) - 1;
}
