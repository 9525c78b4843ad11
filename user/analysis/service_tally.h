/* Adds stalls up by the service of the stalled thread. Private to analysis/. */
#pragma once

#include "analysis/context.h"

struct service_tally;

/* NULL if no task of the model has a service. The others accept that. */
struct service_tally *service_tally_new(struct analysis *analysis);
void service_tally_add(struct service_tally *tally, const struct stall *stall,
                       const struct breakdown *breakdown);
/* Completes the report's services, and frees the tally. */
void service_tally_finish(struct service_tally *tally);
