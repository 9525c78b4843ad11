/*
 * The perf records that say what the targets map, and, without BPF, who they are and when they
 * run. Start it before any source whose data needs that.
 */
#pragma once

#include "record/source/source.h"

struct sideband_options {
    /*
     * Also record the targets' threads, names and context switches, through events that reach
     * the targets, which needs no privileges. Otherwise the events are machine-wide and only feed
     * the code tracker.
     */
    bool with_threads;
};

/* Its `start` makes the code tracker follow the targets, those to come included. */
int sideband_new(const struct source_context *context, const struct sideband_options *options,
                 struct source **out, struct error *error);
