/* Shared by the readers of perf.data and of its text: they decode, and this makes the model. */
#pragma once

#include "input/import/contents.h"
#include "input/import/tracepoints.h"
#include "model/builder.h"

#define IMPORT_THREAD_LIMIT 1000000

/* Its parts point to each other, so it must not move. */
struct import {
    struct recording *recording;
    const struct recording_options *options;
    struct model_builder *builder;
    struct task_table tasks;
    struct task_events records;
    struct sample_feed samples;
    struct tracepoint_feed tracepoints;
    bool has_switch_records;
    uint64_t implied_switches; /* the last ones of threads, which `records` adds to their exits */

    /* These are for the reader to set. */
    uint64_t sample_count;   /* as perf counts: with idle CPUs, but without tracepoints */
    uint64_t off_cpu_totals; /* left out: `perf record --off-cpu` gives them no real time */
    bool is_cut_off;
};

/* Both are borrowed. The recording has its functions and modules. */
void import_init(struct import *import, struct recording *recording,
                 const struct recording_options *options);
/* Optional: begins the model at this time, rather than at its first event that has one. */
void import_begin(struct import *import, uint64_t time_ns);
/* A record of a name, fork, exit or switch, in time order. Ignores other types. */
void import_add_record(struct import *import, const struct perf_record *record, struct moment at);
void import_add_loss(struct import *import, struct moment from, uint64_t duration_ns,
                     uint64_t count, enum lost_kind what);
/* Gives the recording its model, and frees the rest. Warns only if there is a `file_name`. */
void import_finish(struct import *import, uint64_t end_ns, const char *file_name);
