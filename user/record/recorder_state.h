/* What the parts of the recorder share. Private to record/. */
#pragma once

#include "record/membership.h"
#include "record/recorder.h"

struct recorder {
    struct target *target;
    const struct record_options *options;
    struct source_context context;
    VEC(struct source *) sources;
    struct source *pt; /* the Intel PT source among them, or NULL */
    struct membership membership;
    bool has_samples;
    int signal_fd;           /* for SIGUSR2, which the program keeps blocked */
    bool snapshot_requested; /* by SIGUSR2 */
    cpu_set_t own_cpus;      /* that we were started with */
    uint64_t placed_ns;      /* when the targets' CPUs were last looked up */
    uint64_t start_ns;
    uint64_t deadline_ns;
    uint64_t flushed_ns;
    uint64_t paired_ns;
};

/* sources.c: opens those that the options ask for and the machine has. */
int recorder_open_sources(struct recorder *recorder, struct error *error);

/* Waits for data, a tick or `until_ns`, and drains. False, undrained, if it is time to end. */
bool recorder_step(struct recorder *recorder, uint64_t until_ns);
void recorder_drain(struct recorder *recorder);
void recorder_remark(struct recorder *recorder, uint64_t since_ns);
