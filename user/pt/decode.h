/* PT bytes to each target thread's branches. */
#pragma once

#include "base/error.h"
#include "model/branch_source.h"
#include "symbols/module.h"
#include "trace/pt_data.h"

enum pt_decoder {
    PT_DECODER_AUTO, /* the cached graph, and libipt where that cannot follow */
    PT_DECODER_LIBIPT,
};

/* A time for which branches are wanted. */
struct pt_window {
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Zero-initialised decodes everything, on every CPU. */
struct decode_options {
    enum pt_decoder decoder;
    uint32_t jobs;                   /* 0 for one per CPU; the branches do not depend on it */
    const struct pt_window *windows; /* in any order; NULL for the whole recording */
    size_t window_count;
    uint64_t margin_bytes; /* of each ring, decoded before and after a window */
};

struct pt_inputs {
    const struct pt_data *data;
    const struct model *model;
    struct module_set *modules;
    const struct notifier *notifier; /* may be NULL */
    const struct progress *progress; /* may be NULL */
    struct decode_options options;
};

/* Data that a snapshot ring has overwritten is a gap, but is not counted in `breaks`. */
struct pt_counts {
    uint64_t bytes;
    uint64_t breaks;
    uint64_t losses;        /* the breaks that overflows and full rings caused */
    uint64_t skipped_bytes; /* for being far from the windows */
    uint64_t libipt_bytes;  /* that libipt's block decoder took */
};

/*
 * Holds a few PSB segments of each ring at a time. Calls the sink in time order, from any of its
 * threads but one at a time. Trouble in the data becomes gaps and counts.
 */
struct pt_counts pt_decode(const struct pt_inputs *inputs, const struct branch_sink *sink);

/* A sink that does most of its work for several traced threads at once. */
struct staged_sink {
    /* Adds to `product`. A thread's branches come in order, and never in two calls at once. */
    void (*build)(void *context, thread_id thread, const struct branch *branches, size_t count,
                  struct buffer *product);
    /* In turn with `build`: the thread has died, or its ring is over. More may still come. */
    void (*note_end)(void *context, thread_id thread, struct buffer *product);
    /* One call at a time. Neither the products nor their order depend on the number of jobs. */
    void (*deliver)(void *context, thread_id thread, const struct buffer *product);
    void *context;
};

struct pt_counts pt_decode_staged(const struct pt_inputs *inputs, const struct staged_sink *sink);
