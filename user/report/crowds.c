#include "report/crowds.h"

#include "base/text.h"

static int compare_crowds(const void *left, const void *right)
{
    const struct crowd *a = left, *b = right;
    return a->share_ns != b->share_ns ? compare_u64(b->share_ns, a->share_ns)
                                      : (a->largest > b->largest) - (a->largest < b->largest);
}

/* The store keeps each name once. */
static uint64_t key_of(struct report_task task)
{
    return hash_u64((uintptr_t)task.name) + (uintptr_t)service_name(task.service);
}

struct crowds crowds_of(const struct cause_total *total)
{
    struct crowds named = {0}, crowds = {0};
    vec_reserve(&named, total->culprits.count);
    struct map by_name = {0};
    vec_foreach(culprit, &total->culprits) {
        const uint64_t name = key_of(culprit->worst.task);
        if (!map_get(&by_name, name)) {
            *vec_add(&named) = (struct crowd){.largest = culprit};
            map_set(&by_name, name, named.count);
        }
        struct crowd *crowd = &named.items[map_get(&by_name, name) - 1];
        crowd->share_ns += culprit->share_ns;
        crowd->count++;
    }
    vec_foreach(culprit, &total->culprits) {
        const struct crowd *crowd =
            &named.items[map_get(&by_name, key_of(culprit->worst.task)) - 1];
        if (crowd->count < LEAST_CROWD || is_most_of(crowd->largest->share_ns, crowd->share_ns))
            *vec_add(&crowds) = (struct crowd){culprit, culprit->share_ns, 1};
        else if (culprit == crowd->largest)
            *vec_add(&crowds) = *crowd;
    }
    vec_sort(&crowds, compare_crowds);
    map_fini(&by_name);
    vec_fini(&named);
    return crowds;
}

void phrase_crowd_rest(struct phrase *phrase, const struct crowd *crowd)
{
    if (crowd->count > 1)
        phrase_add(phrase, ", and %s like it", text_count(crowd->count - 1).text);
}
