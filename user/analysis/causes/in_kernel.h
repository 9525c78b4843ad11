/* What the causes of a sleep in the kernel have in common. */
#pragma once

#include "analysis/causes/cause.h"

/* The keys that in_kernel_describe adds, for a cause's own list. */
#define IN_KERNEL_FACTS          \
    {"file", false},             \
    {                            \
        "kernel_function", false \
    }

extern const struct fact_key in_kernel_facts[];

/* The file that the segment's syscall waited for, and the kernel function; each may be NULL. */
const char *in_kernel_file(const struct segment *segment);
const char *in_kernel_function(const struct segment *segment);
/* Adds both as facts and lines. */
void in_kernel_describe(struct story *story, const struct cause_view *view);
/* By the sleep's own signs, whatever its syscall. */
bool in_kernel_waits_for_io(const struct model_index *index, const struct interval *sleep,
                            const struct stack *kernel);
