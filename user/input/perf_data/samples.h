/* The call chains of a perf.data's samples: as recorded, unwound from stack copies, or from the
 * LBR. */
#pragma once

#include "input/import/stack_namer.h"
#include "input/perf_data/modules.h"

#define SAMPLE_FRAME_LIMIT 1024

struct perf_samples {
    struct perf_modules *modules;
    struct stack_namer namer;
    enum tick_source *tick_sources; /* one for each event of the file */
    bool can_unwind;
    const struct function *frames[SAMPLE_FRAME_LIMIT];
    struct call_chain chain;
};

void perf_samples_init(struct perf_samples *samples, struct perf_modules *modules);
/* A sample of an event that is no tracepoint. */
void perf_samples_add(struct perf_samples *samples, const struct perf_file_event *event,
                      const struct perf_record *record, struct moment at);
/* Valid until the next call of this or perf_samples_add. */
const struct call_chain *perf_samples_chain(struct perf_samples *samples,
                                            const struct perf_file_event *event,
                                            const struct perf_record *record);
void perf_samples_fini(struct perf_samples *samples);
