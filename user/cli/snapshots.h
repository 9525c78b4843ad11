/* Runs the flight recorder: decides which hits get a snapshot, and tells the user of them all. */
#pragma once

#include "cli/console.h"
#include "cli/options.h"

struct snapshots;

/* Opens the first one's files. All is borrowed. Free after a failure too. */
int snapshots_new(const struct options *options, const struct target *target,
                  struct console *console, const struct stop_request *stop, struct snapshots **out,
                  struct error *error);
/* For the recorder: the console's progress, but silent while a conversion has the terminal. */
const struct progress *snapshots_progress(const struct snapshots *snapshots);
/* Moves an earlier series aside, and arms the triggers. */
int snapshots_begin(struct snapshots *snapshots, struct recorder *recorder, struct error *error);
/* Returns once the last is saved. The recorder is not used after that. */
int snapshots_record(struct snapshots *snapshots, struct error *error);
/* Waits for the conversions. `result` is snapshots_record's; gives the first failure. */
int snapshots_finish(struct snapshots *snapshots, int result, struct error *error);
/* Takes NULL. */
void snapshots_free(struct snapshots *snapshots);
