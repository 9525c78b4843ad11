/* Chooses and arms the sources, and moves their data into a capture until it is time to stop. */
#pragma once

#include "record/identity/source.h"
#include "record/probes/plan.h"
#include "record/probes/request_spec.h"
#include "record/pt/source.h"
#include "record/source/trigger_spec.h"

enum calls_choice {
    CALLS_AUTO,
    CALLS_PT,
    CALLS_SAMPLES,
    CALLS_NONE,
};

enum stacks_choice {
    STACKS_ALL,
    STACKS_TARGET,
    STACKS_NONE,
};

enum syscalls_choice {
    SYSCALLS_ALL,
    SYSCALLS_WAITS,
    SYSCALLS_UNCHOSEN, /* only while options are parsed */
};

struct stop_request {
    int fd; /* becomes readable, and stays so */
};

struct record_options {
    bool kernel;
    uint64_t duration_ns; /* 0 for no limit */
    enum calls_choice calls;
    enum stacks_choice stacks;
    enum syscalls_choice syscalls;
    enum args_choice args;
    struct request_specs requests;
    bool infers_requests; /* from sockets */
    uint32_t sample_rate_hz;
    uint32_t counted_events; /* a bit for each enum counted_event */
    uint64_t min_stall_ns;   /* waits of about this length get a stack */
    uint64_t ring_bytes;     /* of kernel events, for each CPU; 0 for the default */
    struct probe_patterns probes;
    struct trigger_specs triggers;
    uint64_t window_ns; /* not 0 for the flight recorder: see record/flight_recorder.h */
    struct pt_options pt;
    const struct stop_request *stop; /* may be NULL */
    const struct notifier *notifier;
    const struct progress *progress; /* is told the nanoseconds recorded */
};

struct recorder;

/* On success every source is armed, and a launched command has yet to run. All is borrowed. */
int recorder_start(struct target *target, struct capture_writer *capture,
                   const struct record_options *options, struct recorder **out,
                   struct error *error);
bool recorder_has_pt(const struct recorder *recorder);
bool recorder_has_samples(const struct recorder *recorder);
/* Records until the time is up, a stop is requested or the target ends, then completes the capture.
 */
int recorder_run(struct recorder *recorder, struct error *error);
void recorder_free(struct recorder *recorder);
