#include "analysis/profile_tally.h"

#include "arch/x86_64/syscall.h"
#include "runtimes/frames.h"

void profile_tally_add(struct profile_tally *tally, struct spent_time spent)
{
    spent.call = spent.place.kernel ? NULL : spent.call;
    const uint64_t call =
        spent.call ? (spent.call->number + UINT64_C(1)) << 8 | spent.call->abi : 0;
    const uint64_t parts[] = {(uintptr_t)spent.cause, (uintptr_t)spent.place.user,
                              (uintptr_t)spent.place.kernel,
                              call << 2 | (spent.is_on_cpu + 2U * spent.place.is_inferred)};
    uint64_t key = (uintptr_t)spent.thread;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        key = hash_keyed(key) + parts[i];
    const uint64_t index = map_get(&tally->by_key, key);
    if (index) {
        tally->sums.items[index - 1].time_ns += spent.time_ns;
        tally->sums.items[index - 1].count += spent.count;
        return;
    }
    *vec_add(&tally->sums) = spent;
    map_set(&tally->by_key, key, tally->sums.count);
}

static const struct stack *stack_of_call(struct report_store *store, const struct syscall *call)
{
    char scratch[SYSCALL_NAME_BYTES];
    const struct function function = {.name = syscall_name(call->abi, call->number, scratch),
                                      .module = PROFILE_KERNEL_MODULE,
                                      .flags = FUNCTION_KERNEL};
    return stack_table_push(&store->stacks, NULL, store_function(store, &function));
}

void profile_tally_move(struct profile_tally *tally, struct profile *profile,
                        struct report_store *store, bool pools_threads)
{
    const struct thread *thread = NULL;
    const struct profile_thread *listed = NULL;
    vec_foreach(sum, &tally->sums) {
        if (!listed || sum->thread != thread) {
            thread = sum->thread;
            listed =
                pools_threads
                    ? profile_thread(profile, store, (struct report_task){.name = thread->name}, 0)
                    : profile_thread(profile, store, thread_task(thread), thread->start_ns);
        }
        const struct code_place place = sum->place;
        const bool is_kernel_only = thread->is_kernel_thread && !place.user;
        const struct stack *stack = is_kernel_only ? place.kernel : place.user;
        const struct stack *kernel = sum->call ? stack_of_call(store, sum->call) : place.kernel;
        profile_add(profile, store,
                    (struct profile_entry){.thread = listed,
                                           .cause = sum->cause,
                                           .is_on_cpu = sum->is_on_cpu,
                                           .is_idle = sum->is_idle,
                                           .is_inferred = place.is_inferred,
                                           .stack = stack,
                                           .kernel_stack = is_kernel_only ? NULL : kernel,
                                           .function = stack ? frames_own(stack)->function : NULL,
                                           .time_ns = sum->time_ns,
                                           .count = sum->count});
    }
    vec_fini(&tally->sums);
    map_fini(&tally->by_key);
    *tally = (struct profile_tally){0};
}
