/* The fields of scheduler and syscall tracepoints, as the kernel's formats or perf print them. */
#pragma once

#include "input/import/tracepoints.h"
#include "input/perf_text/span.h"

struct text_tracepoint {
    struct tracepoint point; /* its names point to those below */
    char subject_name[TASK_NAME_BYTES];
    char other_name[TASK_NAME_BYTES];
};

/* Adds the payload to a point that has its kind, and for syscalls:* its number. */
bool text_parse_tracepoint(struct text_span fields, struct text_tracepoint *parsed);
