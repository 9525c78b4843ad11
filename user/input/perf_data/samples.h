/* perf's samples to stacks: from call chains, from copies of the stack, or from the LBR. */
#pragma once

#include "input/import/stack_namer.h"
#include "input/perf_data/modules.h"
#include "input/perf_data/tasks.h"

struct perf_samples {
    struct perf_modules *modules;
    struct stack_namer namer;
    const struct perf_file_event *clock; /* its samples stand for time; the others' are marks */
    bool can_unwind;
    struct map tables; /* for unwinding, by module */
};

void perf_samples_init(struct perf_samples *samples, struct perf_modules *modules);
/* A sample of an event that is no tracepoint. */
void perf_samples_add(struct perf_samples *samples, const struct perf_file_event *event,
                      const struct perf_record *record, struct moment at);
/* Gives `sample`, an EVENT_SAMPLE, the record's stack and passes it on. */
void perf_samples_emit(struct perf_samples *samples, const struct perf_file_event *event,
                       const struct perf_record *record, struct event sample);
/* 0 if it is not known. */
uint64_t perf_samples_period_ns(const struct perf_samples *samples);
void perf_samples_fini(struct perf_samples *samples);
