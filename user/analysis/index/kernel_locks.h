/*
 * The kernel's sleeping locks. The function that asks for a lock, its taker, tells which lock it
 * is.
 *
 * The stack that BPF reads of a sleeping thread lacks the frames of mutexes and rwsems, and so
 * begins at the taker. The kind of lock then shows in the stack of the thread that released it.
 * Every stack may be NULL.
 */
#pragma once

#include "analysis/index/index.h"

struct kernel_lock {
    const char *name;   /* for programs: "mmap_lock", "inode"; or only its kind, as "mutex" */
    const char *phrase; /* for people: "an inode's lock" */
    const char *remedy; /* may be NULL */
    bool is_named;      /* else only its kind is known */
};

/* Each gives NULL unless the thread waits for one of these locks. */
const struct kernel_lock *kernel_lock_slept_for(const struct model_index *index,
                                                const struct thread *thread,
                                                const struct interval *sleep);
const struct kernel_lock *kernel_lock_spun_for(const struct model_index *index,
                                               const struct stack *tick);

/* In the stack of a thread that waits for a lock. */
const struct stack *kernel_lock_taker(const struct stack *waiting);
/* In a holder's stack: the frame that took the lock which `waiting` waits for, or NULL. */
const struct stack *kernel_lock_holding_frame(const struct kernel_lock *lock,
                                              const struct stack *waiting,
                                              const struct stack *holding);

/* A waiter spins while the holder is on a CPU. Adds the times for which its ticks show that. */
void kernel_lock_find_spins(const struct model_index *index, const struct thread *thread,
                            struct storms *spins);
