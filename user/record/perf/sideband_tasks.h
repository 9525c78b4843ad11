/*
 * Follows the targets' processes and threads through perf records, for the sideband source: tells
 * the code tracker about them and, if asked, writes their events to the capture.
 */
#pragma once

#include "perf/record.h"
#include "record/source/source.h"

struct sideband_tasks;

struct sideband_tasks *sideband_tasks_new(const struct source_context *context, bool with_threads);
void sideband_tasks_free(struct sideband_tasks *tasks);

/* Finds the targets' present threads and mappings. Call it once records flow. */
void sideband_tasks_attach(struct sideband_tasks *tasks);

/* Takes an MMAP2, COMM, FORK or EXIT record of any process. They must come in time order. */
void sideband_tasks_update(struct sideband_tasks *tasks, const struct perf_record *record);
/* Takes a SWITCH record. They may come in any order. */
void sideband_tasks_switch(struct sideband_tasks *tasks, const struct perf_record *record);
/* Says that every record up to that time has been given; UINT64_MAX at the end. */
void sideband_tasks_settle(struct sideband_tasks *tasks, uint64_t time_ns);
