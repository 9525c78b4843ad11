/* A critical path in words, and as a finding. */
#pragma once

#include "analysis/explain.h"
#include "analysis/requests/steps.h"

enum narration_detail {
    NARRATE_BRIEFLY, /* "backend (7021) slept in retry_backoff" */
    NARRATE_STACKS,  /* "backend (7021) slept in usleep < retry_backoff < handle_request" */
};

/* Borrows from the model. */
struct report_task group_task(const struct step_group *group);
/* The one that names the group; NULL if none is known. */
const char *group_function(const struct step_group *group);
/* Ends the explainer's finding, as do the next two. */
void narrate_group(struct phrase *text, struct explainer *explainer, const struct step_group *group,
                   enum narration_detail detail);

/* Each gives a finding in `store`, for steps that were found at EFFORT_FULL, and shortens those. */
const struct finding *narrate_request(struct explainer *explainer, struct report_store *store,
                                      struct path_steps *steps, const struct thread *thread,
                                      const struct request *request);
const struct finding *narrate_call(struct explainer *explainer, struct report_store *store,
                                   struct path_steps *steps, const struct thread *thread);
const struct finding *narrate_command(struct explainer *explainer, struct report_store *store,
                                      struct path_steps *steps, const struct thread *thread);
