/* One recording or snapshot: its files, and the options with their names. */
#pragma once

#include "cli/capture_file.h"
#include "cli/results.h"

struct take {
    struct options options; /* a shallow copy */
    uint32_t number;        /* in its series; 0 where there is only one */
    struct arena names;
    struct results results;
    struct capture_file capture;
};

/* Opens the files, so that a bad path is refused before anything is recorded. */
int take_new(const struct options *options, uint32_t number, struct take **out,
             struct error *error);
/*
 * Follows the writing of the capture, which gave `result`. One that filled its disk is kept as far
 * as it goes, and can be converted. Gives the first failure.
 */
int take_end_capture(struct take *take, int result, const struct notifier *notifier,
                     struct error *error);
/* Writes the outputs. If that fails, the capture stays. */
int take_convert(struct take *take, struct console *console, struct error *error);
/* Takes NULL. */
void take_free(struct take *take);
