/* What is said about a wait for one of the kernel's own locks, asleep or spinning. */
#pragma once

#include "analysis/causes/cause.h"
#include "analysis/index/kernel_locks.h"

/* NULL unless the segment waits for such a lock. */
const struct kernel_lock *kernel_lock_of(const struct model_index *index,
                                         const struct segment *segment);

bool kernel_lock_claims_spin(const struct model_index *index, const struct segment *rest,
                             struct claim *claim);
/* Blames the one other thread on a CPU whose stack has taken such a lock, if there is just one. */
void kernel_lock_blame_spin(struct blame *blame, const struct segment *segment);

/* Adds the line that names the segment's lock, if it waits for one. */
void kernel_lock_say(struct story *story, const struct model_index *index,
                     const struct segment *segment);
/* Adds the line that says what the main holder did in the kernel. */
void kernel_lock_say_holding(struct story *story, const struct cause_view *view,
                             const struct kernel_lock *lock);
