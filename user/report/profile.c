#include "report/profile.h"

#include <string.h>

#define FUNCTION_LIMIT 8192
#define PLACE_LIMIT 4096

static const struct function *named_frame(struct report_store *store, const char *name,
                                          uint32_t flags)
{
    return store_function(store, &(struct function){.name = name,
                                                    .module = flags ? PROFILE_KERNEL_MODULE : "",
                                                    .flags = flags});
}

bool profile_is_function(const struct function *function)
{
    return strcmp(function->name, PROFILE_NO_STACK) != 0 &&
           strcmp(function->name, PROFILE_OTHER) != 0;
}

/* Keys are keyed hashes of 64 bits, which no input can make collide. */
static uint64_t key_with(uint64_t key, uint64_t part)
{
    return hash_keyed(hash_keyed(key) + part);
}

const struct profile_thread *profile_thread(struct profile *profile, struct report_store *store,
                                            struct report_task task, uint64_t start_ns)
{
    task = task_copy(store, task);
    const uint64_t key =
        key_with(task.tid ? (uint64_t)task.pid << 32 | task.tid : (uintptr_t)task.name, start_ns);
    struct profile_thread *thread = map_get_pointer(&profile->thread_by_key, key);
    if (!thread) {
        thread = arena_alloc(&store->arena, sizeof(*thread));
        map_set_pointer(&profile->thread_by_key, key, thread);
    }
    *thread = (struct profile_thread){task, start_ns};
    return thread;
}

/* ---- Adding up what is in the store already ---- */

static void add_entry(struct profile *profile, struct profile_entry added)
{
    uint64_t key = key_with((uintptr_t)added.thread, (uintptr_t)added.cause);
    key = key_with(key_with(key, (uintptr_t)added.stack), (uintptr_t)added.kernel_stack);
    key = key_with(key, added.is_on_cpu + 2U * added.is_idle + 4U * added.is_inferred);
    const uint64_t index = map_get(&profile->entry_by_key, key);
    if (index) {
        profile->entries.items[index - 1].time_ns += added.time_ns;
        profile->entries.items[index - 1].count += added.count;
        return;
    }
    *vec_add(&profile->entries) = added;
    map_set(&profile->entry_by_key, key, profile->entries.count);
}

static void add_function(struct profile *profile, struct profile_function added)
{
    const uint64_t index = map_get(&profile->function_by_key, (uintptr_t)added.function);
    if (!index) {
        *vec_add(&profile->functions) = added;
        map_set(&profile->function_by_key, (uintptr_t)added.function, profile->functions.count);
        return;
    }
    struct profile_function *sum = &profile->functions.items[index - 1];
    sum->self_ns += added.self_ns;
    sum->kernel_ns += added.kernel_ns;
    sum->own_ns += added.own_ns;
    sum->total_ns += added.total_ns;
    sum->self_samples += added.self_samples;
    sum->total_samples += added.total_samples;
}

static void add_place(struct profile *profile, struct profile_place added)
{
    const uint64_t key = key_with(key_with((uintptr_t)added.cause, (uintptr_t)added.function),
                                  added.is_on_cpu + 2U * added.is_idle);
    const uint64_t index = map_get(&profile->place_by_key, key);
    if (index) {
        profile->places.items[index - 1].time_ns += added.time_ns;
        profile->places.items[index - 1].count += added.count;
        return;
    }
    *vec_add(&profile->places) = added;
    map_set(&profile->place_by_key, key, profile->places.count);
}

void profile_add(struct profile *profile, struct report_store *store, struct profile_entry entry)
{
    if (!entry.time_ns)
        return;
    entry.cause = store_text(store, entry.cause);
    entry.stack = entry.stack ? store_stack(store, entry.stack)
                              : stack_table_push(&store->stacks, NULL,
                                                 named_frame(store, PROFILE_NO_STACK, 0));
    entry.kernel_stack = store_stack(store, entry.kernel_stack);
    entry.function = entry.function ? store_function(store, entry.function) : entry.stack->function;
    add_entry(profile, entry);
}

void profile_merge(struct profile *into, struct report_store *store, const struct profile *from)
{
    struct map threads = {0};
    vec_foreach(added, &from->entries) {
        struct profile_entry entry = *added;
        entry.thread = map_get_pointer(&threads, (uintptr_t)added->thread);
        if (!entry.thread) {
            entry.thread =
                profile_thread(into, store, added->thread->task, added->thread->start_ns);
            map_set_pointer(&threads, (uintptr_t)added->thread, entry.thread);
        }
        profile_add(into, store, entry);
    }
    map_fini(&threads);
    vec_foreach(added, &from->functions) {
        struct profile_function function = *added;
        function.function = store_function(store, added->function);
        add_function(into, function);
    }
    vec_foreach(added, &from->places) {
        struct profile_place place = *added;
        place.cause = store_text(store, added->cause);
        place.function = store_function(store, added->function);
        add_place(into, place);
    }
    into->request_count += from->request_count;
    into->is_summed_up = true;
}

/* A function that is on the stack several times counts once. */
static void sum_up_functions(struct profile *profile, const struct profile_entry *entry,
                             struct map *last_entries)
{
    add_function(profile,
                 (struct profile_function){.function = entry->stack->function,
                                           .self_ns = entry->time_ns,
                                           .kernel_ns = entry->kernel_stack ? entry->time_ns : 0,
                                           .self_samples = entry->count});
    add_function(profile, (struct profile_function){entry->function, .own_ns = entry->time_ns});
    for (const struct stack *frame = entry->stack; frame; frame = frame->caller) {
        if (map_get_pointer(last_entries, (uintptr_t)frame->function) == entry)
            continue;
        map_set_pointer(last_entries, (uintptr_t)frame->function, entry);
        add_function(profile, (struct profile_function){.function = frame->function,
                                                        .total_ns = entry->time_ns,
                                                        .total_samples = entry->count});
    }
}

static void sum_up(struct profile *profile)
{
    struct map last_entries = {0}; /* by function */
    vec_foreach(entry, &profile->entries) {
        add_place(profile, (struct profile_place){entry->cause, entry->is_on_cpu, entry->is_idle,
                                                  entry->function, entry->time_ns, entry->count});
        if (entry->is_on_cpu)
            sum_up_functions(profile, entry, &last_entries);
    }
    map_fini(&last_entries);
    profile->is_summed_up = true;
}

/* ---- Ranking: ties go by names, so that no list depends on addresses ---- */

static int compare_names(const struct function *a, const struct function *b)
{
    int order = a == b ? 0 : strcmp(a->name, b->name);
    if (!order && a != b && !(order = strcmp(a->module, b->module)))
        order = strcmp(a->file ? a->file : "", b->file ? b->file : "");
    return order;
}

static int compare_stacks(const struct stack *a, const struct stack *b)
{
    for (; a && b && a != b; a = a->caller, b = b->caller)
        if (a->function != b->function)
            return compare_names(a->function, b->function);
    return (a != NULL) - (b != NULL);
}

static int compare_entries(const void *left, const void *right)
{
    const struct profile_entry *a = left, *b = right;
    int order = rank_compare((struct rank){a->time_ns, a->thread->start_ns, a->thread->task.tid},
                             (struct rank){b->time_ns, b->thread->start_ns, b->thread->task.tid});
    if (!order && a->thread != b->thread)
        order = strcmp(a->thread->task.name, b->thread->task.name);
    order = order ? order : compare_stacks(a->stack, b->stack);
    order = order ? order : compare_stacks(a->kernel_stack, b->kernel_stack);
    order = order ? order : strcmp(a->cause, b->cause);
    order = order ? order : a->is_on_cpu - b->is_on_cpu;
    order = order ? order : a->is_idle - b->is_idle;
    return order ? order : a->is_inferred - b->is_inferred;
}

static int compare_by_total(const void *left, const void *right)
{
    const struct profile_function *a = left, *b = right;
    const int order = compare_u64(b->total_ns, a->total_ns);
    return order ? order : compare_names(a->function, b->function);
}

static int compare_by_self(const void *left, const void *right)
{
    const struct profile_function *a = left, *b = right;
    const int order = compare_u64(b->self_ns, a->self_ns);
    return order ? order : compare_by_total(left, right);
}

static int compare_places(const void *left, const void *right)
{
    const struct profile_place *a = left, *b = right;
    int order = compare_u64(b->time_ns, a->time_ns);
    order = order ? order : strcmp(a->cause, b->cause);
    order = order ? order : compare_names(a->function, b->function);
    order = order ? order : a->is_on_cpu - b->is_on_cpu;
    return order ? order : a->is_idle - b->is_idle;
}

/* ---- Bounding ---- */

/* Leaves the outermost `depth` frames, with PROFILE_OTHER in place of the rest. */
static void cut_entry(struct profile_entry *entry, struct report_store *store, uint32_t depth,
                      const struct function *other, const struct stack *other_in_kernel)
{
    if (depth && entry->stack->depth <= depth) {
        entry->kernel_stack = entry->kernel_stack ? other_in_kernel : NULL;
        return;
    }
    const struct stack *kept = entry->stack;
    while (kept && (kept->depth > depth || kept->function == other))
        kept = kept->caller;
    entry->stack = stack_table_push(&store->stacks, kept, other);
    entry->kernel_stack = NULL;
    entry->function = other;
    entry->is_inferred &= depth > 0;
}

/* Each round cuts all but the largest entries shorter, so that more of them fall together. */
static void bound_entries(struct profile *profile, struct report_store *store, size_t limit)
{
    static const uint32_t depths[] = {UINT32_MAX, 64, 32, 24, 16, 12, 8, 6, 4, 2, 0};
    vec_sort(&profile->entries, compare_entries);
    for (size_t round = 0; round < ARRAY_SIZE(depths) && profile->entries.count > limit; round++) {
        const struct function *other = named_frame(store, PROFILE_OTHER, 0);
        const struct stack *other_in_kernel = stack_table_push(
            &store->stacks, NULL, named_frame(store, PROFILE_OTHER, FUNCTION_KERNEL));
        const size_t count = profile->entries.count;
        profile->entries.count = 0;
        map_clear(&profile->entry_by_key);
        for (size_t i = 0; i < count; i++) {
            struct profile_entry entry = profile->entries.items[i];
            if (i >= limit / 2)
                cut_entry(&entry, store, depths[round], other, other_in_kernel);
            add_entry(profile, entry);
        }
        vec_sort(&profile->entries, compare_entries);
    }
}

static void bound_functions(struct profile *profile, struct report_store *store)
{
    const size_t count = profile->functions.count;
    if (count <= FUNCTION_LIMIT)
        return;
    const struct function *other = named_frame(store, PROFILE_OTHER, 0);
    vec_sort(&profile->functions, compare_by_total);
    profile->functions.count = 0;
    map_clear(&profile->function_by_key);
    for (size_t i = 0; i < count; i++) {
        struct profile_function sum = profile->functions.items[i];
        if (i >= FUNCTION_LIMIT - 1)
            sum = (struct profile_function){other,           sum.self_ns, sum.kernel_ns,
                                            sum.own_ns,      sum.self_ns, sum.self_samples,
                                            sum.self_samples};
        add_function(profile, sum);
    }
}

static void bound_places(struct profile *profile, struct report_store *store)
{
    const size_t count = profile->places.count;
    if (count <= PLACE_LIMIT)
        return;
    const struct function *other = named_frame(store, PROFILE_OTHER, 0);
    vec_sort(&profile->places, compare_places);
    profile->places.count = 0;
    map_clear(&profile->place_by_key);
    for (size_t i = 0; i < count; i++) {
        struct profile_place place = profile->places.items[i];
        place.function = i < PLACE_LIMIT ? place.function : other;
        add_place(profile, place);
    }
}

static void forget_keys(struct profile *profile)
{
    map_fini(&profile->thread_by_key);
    map_fini(&profile->entry_by_key);
    map_fini(&profile->function_by_key);
    map_fini(&profile->place_by_key);
}

void profile_finish(struct profile *profile, struct report_store *store, size_t entry_limit)
{
    if (!profile->is_summed_up)
        sum_up(profile);
    bound_entries(profile, store, entry_limit);
    bound_functions(profile, store);
    bound_places(profile, store);
    vec_sort(&profile->functions, compare_by_self);
    vec_sort(&profile->places, compare_places);
    forget_keys(profile);
}

void profile_fini(struct profile *profile)
{
    forget_keys(profile);
    vec_fini(&profile->entries);
    vec_fini(&profile->functions);
    vec_fini(&profile->places);
}

struct profile_totals profile_totals(const struct profile *profile)
{
    struct profile_totals totals = {0};
    vec_foreach(place, &profile->places) {
        *(place->is_on_cpu ? &totals.cpu_ns : &totals.waiting_ns) += place->time_ns;
        totals.samples += place->is_on_cpu ? place->count : 0;
        totals.idle_ns += place->is_idle ? place->time_ns : 0;
    }
    return totals;
}
