/* The names of a series of snapshots: "out/trace.fxt.gz" gives "out/trace.1.fxt.gz" and so on. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"

/* NULL, devices and "-" stay as they are, as does any path for number 0. */
const char *series_name(struct arena *names, const char *path, uint32_t number);
/*
 * Renames each file of an earlier series of that path to NAME.old, so that it is not mixed with the
 * new one. If there is any, the series that was moved aside before it is removed.
 */
int series_move_aside(const char *path, const struct notifier *notifier, struct error *error);
