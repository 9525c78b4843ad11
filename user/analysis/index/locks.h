/*
 * Which futexes are locks. Only a stack tells a mutex from a condition variable, and only long
 * waits have stacks, so what one wait shows is remembered for the futex's address.
 */
#pragma once

#include "analysis/index/index.h"

void locks_learn(struct model_index *index);
/* The same for all waits on one lock in one process; 0 unless the call waits for a known one. */
uint64_t lock_key(const struct model_index *index, const struct thread *thread,
                  const struct syscall *call);
