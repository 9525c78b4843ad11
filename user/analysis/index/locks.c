#include "analysis/index/locks.h"

#include "runtimes/frames.h"

enum futex_use {
    USED_AS_LOCK = 1 << 0,
    USED_OTHERWISE = 1 << 1, /* memory is reused, and then nothing is known of a short wait */
};

static uint64_t futex_key(const struct model_index *index, const struct thread *thread,
                          const struct syscall *call)
{
    if (!(index_roles(index, call) & ROLE_FUTEX_WAIT) || call->flags & SYSCALL_OPEN_START)
        return 0;
    return (hash_u64(thread->process) + call->args[0]) | UINT64_C(1) << 63;
}

void locks_learn(struct model_index *index)
{
    vec_foreach(thread, &index->model->threads)
        vec_foreach(sample, &thread->samples) {
            if (sample->kind != SAMPLE_WAIT || !sample->user)
                continue;
            const uint64_t key =
                futex_key(index, thread, thread_syscall_at(thread, sample->time_ns));
            if (key)
                map_set(&index->lessons->lock_futexes, key,
                        map_get(&index->lessons->lock_futexes, key) |
                            (index_stack_is(index, sample->user, frames_take_lock)
                                 ? USED_AS_LOCK
                                 : USED_OTHERWISE));
        }
}

uint64_t lock_key(const struct model_index *index, const struct thread *thread,
                  const struct syscall *call)
{
    const uint64_t key = futex_key(index, thread, call);
    const bool is_lock = key && (index_roles(index, call) & ROLE_LOCK ||
                                 map_get(&index->lessons->lock_futexes, key) == USED_AS_LOCK);
    return is_lock ? key : 0;
}
