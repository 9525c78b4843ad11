/*
 * Follows the targets' processes and threads through perf records, for the sideband source: tells
 * the code tracker about them and, if asked, writes their events to the capture.
 */
#pragma once

#include "perf/record.h"
#include "record/perf/reach.h"
#include "record/source/source.h"

struct sideband_tasks;

struct sideband_tasks *sideband_tasks_new(const struct source_context *context, bool with_threads,
                                          enum perf_reach reach);
void sideband_tasks_free(struct sideband_tasks *tasks);

/* Follows a process from its present threads and mappings on. Call it once its records flow. */
void sideband_tasks_attach(struct sideband_tasks *tasks, uint32_t pid);
/* Stops following a process that runs on. */
void sideband_tasks_detach(struct sideband_tasks *tasks, uint32_t pid);
/* Appends the followed processes. */
void sideband_tasks_list(const struct sideband_tasks *tasks, struct id_list *pids);

/* Takes an MMAP2, COMM, FORK, EXIT or SWITCH record of any process, in time order. */
void sideband_tasks_update(struct sideband_tasks *tasks, const struct perf_record *record);
/*
 * Takes a SWITCH record in any order; that of a CPU's event, after the other records up to its
 * time. False if it has to wait for its turn, after its fork.
 */
bool sideband_tasks_switch(struct sideband_tasks *tasks, const struct perf_record *record);
/* Says that every record up to that time has been given; UINT64_MAX at the end. */
void sideband_tasks_settle(struct sideband_tasks *tasks, uint64_t time_ns);
