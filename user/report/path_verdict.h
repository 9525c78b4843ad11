/* The verdict's sentences on requests, and on a launched command. */
#pragma once

#include "report/report.h"

/*
 * Each gives the verdict, and returns true, if what it is about leads. `other_ns` is the length of
 * the finding that would lead otherwise.
 */
bool verdict_lead_with_requests(struct report *report, uint64_t other_ns);
bool verdict_lead_with_command(struct report *report, uint64_t other_ns);
/* After a lead of another kind: that requests were seen, and how long they took. */
void verdict_mention_requests(struct report *report);
/* Whether a listed request was under way for most of that time. */
bool requests_cover(const struct report *report, struct window window);
/* Whether the verdict on requests has its cause, or a listed one was under way for most of it. */
bool requests_tell_of(const struct report *report, const struct finding *finding);
