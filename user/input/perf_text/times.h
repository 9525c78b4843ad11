/* What the column time means in a text. Only its first lines can tell. */
#pragma once

#include "input/perf_text/syntax.h"

enum text_times {
    TEXT_TIMES_ABSOLUTE, /* or, with --reltime, since the first event */
    TEXT_TIMES_DELTAS,   /* --deltatime: since the line before */
    TEXT_TIMES_ABSENT,
};

/* Zero-initialised has seen no line. */
struct time_survey {
    uint64_t timed_lines;
    uint64_t timeless_lines;
    uint64_t decreases;
    uint64_t repeats; /* of a time other than 0 */
    uint64_t last_ns;
    bool has_begun;
    bool starts_at_zero;
    bool awaits_frame; /* the last line was a header without a time or an address */
    bool has_timeless_sample;
};

/* Gives the line's event; empty if it has none. */
struct text_span time_survey_add(struct time_survey *survey, struct text_span line);
/* Whether it has seen enough events. */
bool time_survey_is_done(const struct time_survey *survey);
enum text_times time_survey_result(const struct time_survey *survey);
