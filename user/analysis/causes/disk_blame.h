/* Who kept a disk busy while a thread waited for it. */
#pragma once

#include "analysis/causes/story.h"
#include "analysis/index/disk_waits.h"

/* Charges them for the wait, which has a disk. Returns the sum of their shares. */
uint64_t disk_blame(struct blame *blame, const struct disk_wait *wait);
/* Adds them to the summary, with a line for each of the largest. The view has culprits. */
void disk_describe_culprits(struct story *story, const struct cause_view *view,
                            const struct disk_wait *wait);
