/* Stacks through perf events, for recordings without --kernel. */
#pragma once

#include "record/perf/event_set.h"
#include "record/source/stack_writer.h"

enum counted_event {
    COUNTED_CACHE_MISSES,
    COUNTED_BRANCH_MISSES,
    COUNTED_PAGE_FAULTS,
    COUNTED_EVENTS
};

/* Adds bit 1 << enum counted_event for each name in a list with commas. False for a bad list. */
bool counted_events_parse(const char *list, uint32_t *events);

/* A SAMPLE_TICK so many times in each second that a thread runs. */
int sampler_new_ticks(const struct source_context *context, uint32_t rate_hz, struct source **out,
                      struct error *error);

/* Whether our events may fire in the kernel, which is where a thread leaves its CPU. */
bool sampler_can_see_waits(void);
/* A SAMPLE_WAIT at each context switch, with pauses wherever those come too fast to be cheap. */
int sampler_new_waits(const struct source_context *context, struct source **out,
                      struct error *error);

/* A SAMPLE_MARK at every page fault, or at `rate_hz` of a hardware event's occurrences a second. */
int sampler_new_marks(const struct source_context *context, enum counted_event event,
                      uint32_t rate_hz, struct source **out, struct error *error);

/* For other events with PERF_SAMPLE_REGS_USER: opens them with a stack copy to suit the ring. */
int sampler_open_with_stacks(struct perf_set *set, const struct source_context *context,
                             struct perf_set_options *options, struct error *error);
/* A sample's stack, without its kind. It points to `user`, which points into the record. */
struct raw_stack sampler_stack_of(const struct perf_set *set, const struct perf_record *record,
                                  struct stack_copy *user);
