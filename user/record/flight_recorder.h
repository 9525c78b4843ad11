/*
 * The flight recorder: keeps the latest part of a recording in memory, and saves it when a trigger
 * fires. For a recorder that was started with a window, on a capture_writer_new_history.
 */
#pragma once

#include "record/recorder.h"

struct flight_result {
    const char *spec; /* of the trigger that fired; NULL if the recording ended first */
    bool has_ended;   /* by time, a signal or the target's exit */
};

/* Arms the triggers for the first time. */
void flight_begin(struct recorder *recorder);
/* Records until a trigger has fired and its tail has passed, or until the end. */
int flight_wait(struct recorder *recorder, struct flight_result *result, struct error *error);
/* Writes the window up to now as a whole capture. */
int flight_save(struct recorder *recorder, int fd, const char *name, struct error *error);
/* After a save: starts again with an empty window, and arms the triggers after a pause. */
int flight_resume(struct recorder *recorder, struct error *error);
