/*
 * Whether work was waiting on a sleep. A thread that waits for its next request and one that waits
 * for a reply make the same syscall, so this reads the syscalls around it.
 */
#pragma once

#include "analysis/causes/cause.h"

enum need {
    NEED_NONE,  /* idleness: a poll, a timer, a pool on its queue */
    NEED_MAYBE, /* it counts only if the waker was busy for all of the sleep */
    NEED_REPLY, /* the thread had asked for what it waited for, or had a reply or data to deliver */
    NEED_HELD,  /* the sleep is a stall in itself */
};

struct idleness {
    const struct model_index *index;
};

/* Adds to the index's lessons. */
void idleness_init(struct idleness *idleness, const struct model_index *index);

/* For an interruptible sleep that is no stall in itself. */
enum need idleness_judge(const struct idleness *idleness, const struct sleep *sleep);
/* Only its rhythm says that this call waits for a reply, and not for the next request. */
bool idleness_guesses_reply(const struct model_index *index, const struct thread *thread,
                            const struct syscall *call);
/* The thread woke `waker` since it last slept, and is now woken by it in return. */
bool sleep_is_round_trip(const struct model_index *index, const struct sleep *sleep,
                         const struct thread *waker);
