/* Drops the hits that would give a wrong slice while breakpoints are being set or moved. */
#pragma once

#include "base/map.h"
#include "bpf/abi/probe_rules.h"

/* Zero-initialised is empty. */
struct trap_filter {
    struct map last_hits;   /* by thread */
    struct map open_counts; /* by thread and function */
};

/* Whether the thread's previous hit was the same trap, seen through the other kind of link. */
bool trap_filter_is_repeat(struct trap_filter *filter, const struct probe_hit *hit);
/*
 * For a function that was probed only after the start: whether the step ends a call that began
 * unseen. Such a slice would be drawn from the start of the recording.
 */
bool trap_filter_lacks_entry(struct trap_filter *filter, uint32_t tid, uint32_t function,
                             enum call_step_kind step);
void trap_filter_fini(struct trap_filter *filter);
