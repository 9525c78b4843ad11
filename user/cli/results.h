/* The outputs that the options ask for, from whichever input. */
#pragma once

#include "base/output_file.h"
#include "cli/console.h"
#include "cli/conversion.h"
#include "cli/options.h"

/* Zero-initialised is closed. */
struct results {
    struct output_file *timeline;
    struct output_file *reports[REPORT_OUTPUTS];
    bool keeps_input; /* results_write sets this to keep a temporary capture, at `input_name` */
};

/* Done first, so that a bad path is refused before any work. Close after a failure too. */
int results_open(struct results *results, const struct options *options, struct error *error);
/* Reads a recording from `input_fd`, and writes the timeline and the report. */
int results_write(struct results *results, int input_fd, const char *input_name,
                  const struct options *options, struct console *console, struct error *error);
int results_write_comparison(const struct results *results, const struct comparison *comparison,
                             const struct options *options, struct error *error);
/* How results_write converts an input. */
struct conversion_options results_conversion_options(const struct results *results,
                                                     const char *input_name,
                                                     const struct options *options,
                                                     struct console *console);
void results_close(struct results *results);
