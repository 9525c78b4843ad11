/*
 * A long recording as a series of models, each of bounded size. Every moment is owned by one of
 * them. A model also holds what followed its own time closely, and history: the latest events of
 * each thread and CPU. All get the same allowance, so a quiet thread's history reaches furthest.
 * Thread ids are the same in every model of a series.
 */
#pragma once

#include "model/builder.h"

/* In bytes of the model. */
struct window_sizes {
    uint64_t window_bytes;    /* of the time that a model owns */
    uint64_t lookahead_bytes; /* of what follows; stacks and results come after what they explain */
    uint64_t history_bytes;
};

#define DEFAULT_WINDOW_SIZES ((struct window_sizes){200 * MIB, 8 * MIB, 48 * MIB})

struct model_windows {
    struct window_sizes sizes;
    /* Borrows each model but the last, which model_builder_finish gives. */
    void (*take)(void *context, const struct model *model);
    void *context;
    /*
     * What only the end of a recording tells, such as a thread's last name. To have it in every
     * model, read the recording again with the first reading's last model here.
     */
    const struct model *outline;
    struct model_facts facts; /* set by the first reading */
};

/* Before the first event. `windows` is borrowed until the finish; NULL keeps all in one model. */
void model_builder_use_windows(struct model_builder *builder, struct model_windows *windows);
