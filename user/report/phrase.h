/* Text for people, built piece by piece. Traced names are escaped and cut as they go in. */
#pragma once

#include "report/finding.h"

/* Zero-initialised is empty. What does not fit is dropped. */
struct phrase {
    char text[1024];
};

/* Names must go through one of the others, which escape them. */
void phrase_add(struct phrase *phrase, const char *format, ...) PRINTF_LIKE(2, 3);
void phrase_name(struct phrase *phrase, const char *name, uint32_t max_columns);
/* "worker (7012)". */
void phrase_task(struct phrase *phrase, struct report_task task);
/* " in cache_get", or " probably in cache_get" for a guess; without a name " in futex"; else
 * nothing. */
void phrase_place(struct phrase *phrase, const struct report_place *place);
/* "+1.204 s": from the recording's start, as --from and the timeline count. */
void phrase_time(struct phrase *phrase, uint64_t since_start_ns);
/* "5 stalls". */
void phrase_count(struct phrase *phrase, uint64_t count, const char *noun);
/* "98%", or "<1%". */
void phrase_percent(struct phrase *phrase, uint64_t part, uint64_t whole);
uint32_t phrase_columns(const struct phrase *phrase);
