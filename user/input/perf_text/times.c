#include "input/perf_text/times.h"

/* Deltas go down about as often as up, while perf sorts real times. One in so many decides. */
#define DECREASE_RATIO 8
#define SURVEYED_EVENTS 200

static bool is_clearly_a_location(const struct text_location *location)
{
    return location->shows_dso || location->shows_offset;
}

/* Prose can look like a header without a time, so an address has to follow. */
static struct text_span add_timeless(struct time_survey *survey, struct text_span line)
{
    struct text_header header;
    struct text_location location;
    if (survey->awaits_frame && text_parse_frame(line, &location))
        survey->has_timeless_sample |= *line.next == '\t' || is_clearly_a_location(&location);
    survey->awaits_frame = false;
    if (!text_parse_timeless_header(&line, &header))
        return text_of("");
    survey->timeless_lines++;
    survey->awaits_frame = text_is_empty(line);
    survey->has_timeless_sample |=
        text_parse_sample_location(line, &location) && is_clearly_a_location(&location);
    return header.event;
}

struct text_span time_survey_add(struct time_survey *survey, struct text_span line)
{
    struct text_header header;
    if (text_is_empty(line) || (*line.next == '\t' && survey->has_begun))
        return text_of("");
    if (!text_parse_header(&line, &header))
        return survey->has_begun ? text_of("") : add_timeless(survey, line);
    survey->starts_at_zero |= !survey->has_begun && !header.time_ns;
    survey->has_begun = true;
    /* The records that perf makes up have the time 0, and PT's times are estimates. */
    if (text_find(header.event, "PERF_RECORD_") || text_find(line, "PERF_RECORD_"))
        return text_of("");
    survey->timed_lines++;
    if (text_find(line, " => "))
        return text_of("");
    survey->decreases += header.time_ns < survey->last_ns;
    survey->repeats += header.time_ns && header.time_ns == survey->last_ns;
    survey->last_ns = header.time_ns;
    return header.event;
}

bool time_survey_is_done(const struct time_survey *survey)
{
    return survey->timed_lines >= SURVEYED_EVENTS ||
           (survey->has_timeless_sample && survey->timeless_lines >= SURVEYED_EVENTS);
}

enum text_times time_survey_result(const struct time_survey *survey)
{
    if (!survey->has_begun)
        return survey->has_timeless_sample ? TEXT_TIMES_ABSENT : TEXT_TIMES_ABSOLUTE;
    /* A steady timer gives the same delta again and again. */
    const bool is_steady = survey->repeats * 4 > survey->timed_lines * 3 ||
                           (survey->repeats && survey->repeats + 2 == survey->timed_lines);
    return survey->starts_at_zero &&
                   (survey->decreases * DECREASE_RATIO > survey->timed_lines || is_steady)
               ? TEXT_TIMES_DELTAS
               : TEXT_TIMES_ABSOLUTE;
}
