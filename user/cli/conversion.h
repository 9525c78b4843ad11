/*
 * An input to its report and timeline. A recording that is too long for one model is read three
 * times, in windows: to learn from it, to report on it, and to draw it.
 */
#pragma once

#include "input/recording.h"
#include "output/fxt/timeline.h"

struct conversion_options {
    const char *input_name;
    struct recording_options reading; /* but for its `windows` */
    struct window_sizes sizes;        /* zero for one model of any size */
    struct decode_options pt;
    struct report_options report;
    struct timeline_options timeline;
    int timeline_fd; /* -1 for none */
    const char *timeline_name;
};

/* What the limit on rows did to the timeline. Times count from the start of the recording. */
struct omission {
    uint64_t rows; /* of the whole; 0 if nothing was left out */
    uint64_t kept_ns;
    uint64_t shown_ns;
    struct window example; /* begins where the first part was left out, and fits the limit */
};

struct conversion {
    struct recording *recording; /* NULL if the input was refused */
    struct report *report; /* NULL likewise, and for a saved one; a failed timeline leaves one */
    struct omission omission;
};

/* Call conversion_fini after a failure too. */
int conversion_run(struct conversion *conversion, int input_fd,
                   const struct conversion_options *options, struct error *error);
void conversion_fini(struct conversion *conversion);
