/*
 * What a cgroup's memory limit did to a thread. The recorder names the limit at each reclaim and
 * major fault. The sleeps that the limit causes have no event of their own, and take its name from
 * the nearest one.
 */
#pragma once

#include "analysis/causes/limit.h"

/* The kernel made it sleep for being over memory.high, or it waits for a page that a limit evicted.
 */
bool memory_limit_claims_sleep(const struct model_index *index, const struct sleep *sleep);
/* Like limit_behind, with those sleeps, and without the time for which it waited for a CPU. */
struct limit_share memory_limit_behind(const struct cause_view *view);
/* Makes the summary, the line and the fact. */
void memory_limit_describe(struct story *story, const struct limit_share *limit);
void memory_limit_advise(struct story *story, const struct limit_share *limit);
