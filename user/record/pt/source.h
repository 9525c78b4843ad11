/* Records Intel PT of the targets, into one ring for each CPU. */
#pragma once

#include "record/source/source.h"

enum pt_scope {
    SCOPE_USER,
    SCOPE_KERNEL,
    SCOPE_BOTH,
};

struct pt_options {
    bool full;                    /* stream everything, instead of keeping the latest bytes */
    uint64_t snapshot_bytes;      /* of each CPU's ring; 0 for the default */
    const char *timer_resolution; /* "low", "normal", "high" or "KEY=N,..."; NULL for the default */
    enum pt_scope scope; /* becomes SCOPE_USER, with a remark, if the kernel is out of reach */
};

/* -ENODEV, with a one-line message, where the machine has no PT; -EINVAL only for bad options. */
int pt_source_new(const struct source_context *context, const struct pt_options *options,
                  struct source **out, struct error *error);

/* Of its rings on each CPU. */
uint64_t pt_source_locked_bytes(struct source *source);

/* Checks the syntax alone: what the CPU accepts is for pt_source_new to say. */
int pt_timer_resolution_check(const char *text, struct error *error);
