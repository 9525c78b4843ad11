/*
 * The flight recorder: keeps the latest part of a recording in memory, and saves it when a trigger
 * fires. For a recorder that was started with a window, on a capture_writer_new_history.
 *
 * Each flight_wait is followed by flight_save or flight_skip. Recording goes on throughout.
 */
#pragma once

#include "record/recorder.h"

/* A hit's severity is the nanoseconds that it measured, or one of these. */
#define SEVERITY_REQUEST (UINT64_MAX - 1)
#define SEVERITY_CRASH UINT64_MAX

/* The hits that one snapshot would show: the first, and those in the tail after it. */
struct flight_result {
    const struct trigger_hit *hits; /* the first, then the worst first; until the next wait */
    size_t hit_count;               /* 0 if the recording ended first */
    uint64_t unlisted_count;        /* more, which came too fast for their details to be sent */
    uint64_t severity;              /* of the worst */
    bool has_ended;                 /* by time, a signal or the target's exit */
};

struct flight;

/* Arms the triggers. The recorder is borrowed. */
struct flight *flight_new(struct recorder *recorder);
void flight_free(struct flight *flight);
/*
 * Records until a trigger has fired and its tail has passed, or until the end. `is_last` says that
 * no snapshot is wanted after this one.
 */
int flight_wait(struct flight *flight, bool is_last, struct flight_result *result,
                struct error *error);
/* Writes the window up to now as a whole capture. */
int flight_save(struct flight *flight, int fd, const char *name, struct error *error);
/* Goes on without a snapshot of those hits. */
int flight_skip(struct flight *flight, struct error *error);
