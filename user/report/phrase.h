/* Text for people, built piece by piece. Traced names are escaped and cut as they go in. */
#pragma once

#include "report/finding.h"

#define TITLE_COLUMNS 44

struct report;

/* Zero-initialised is empty. What does not fit is dropped. */
struct phrase {
    char text[1024];
};

/* Names must go through one of the others, which escape them. */
void phrase_add(struct phrase *phrase, const char *format, ...) PRINTF_LIKE(2, 3);
void phrase_name(struct phrase *phrase, const char *name, uint32_t max_columns);
/* The same for a function, which loses its templates and namespaces first. */
void phrase_function(struct phrase *phrase, const char *name, uint32_t max_columns);
/* The same for a path, which loses its start rather than its end. */
void phrase_path(struct phrase *phrase, const char *path, uint32_t max_columns);
/* "worker (7012)", or "cc1 big.c (7013, build.service)". */
void phrase_task(struct phrase *phrase, struct report_task task);
/* Its title if it goes by that, else its name. A long title loses words from its middle. */
void phrase_label(struct phrase *phrase, struct report_task task, uint32_t max_columns);
/* ", build.service"; nothing if it has none, or that goes without saying. */
void phrase_service(struct phrase *phrase, struct report_task task);
/* " in cache_get", or " probably in cache_get" for a guess; without a name " in futex"; else
 * nothing. */
void phrase_place(struct phrase *phrase, const struct report_place *place);
/*
 * "14:02:11.408 (+1.204 s)": by the recorded machine's clock, and from the recording's start, as
 * --from and the timeline count. Only "+1.204 s" where that clock is not known.
 */
void phrase_moment(struct phrase *phrase, const struct report *report, uint64_t at_ns);
/* "5 stalls". */
void phrase_count(struct phrase *phrase, uint64_t count, const char *noun);
/* "98%", or "<1%". */
void phrase_percent(struct phrase *phrase, uint64_t part, uint64_t whole);
uint32_t phrase_columns(const struct phrase *phrase);
