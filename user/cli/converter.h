/*
 * Converts snapshots in the background, in order, while the flight recorder goes on. It is a thread
 * of the recorder's process, so later snapshots know its work as the tracer's.
 */
#pragma once

#include "cli/take.h"

struct converter;

/* A conversion that fails makes `stop`'s request. All is borrowed. */
int converter_new(const struct options *options, const struct target *target,
                  struct console *console, const struct stop_request *stop, struct converter **out,
                  struct error *error);
/* NULL if a snapshot of that severity is worth saving now, or else the reason why not. */
const char *converter_refusal(struct converter *converter, uint64_t severity);
/* Takes a take whose capture is written. */
void converter_add(struct converter *converter, struct take *take, uint64_t severity);
bool converter_is_busy(struct converter *converter);
/* Waits until all are converted, and gives the first failure. Call it once. */
int converter_finish(struct converter *converter, struct error *error);
/* Takes NULL. */
void converter_free(struct converter *converter);
