/* A request's critical path as a profile. */
#pragma once

#include "analysis/profile_tally.h"
#include "analysis/requests/steps.h"

/* The requests that one which was drawn stands for. */
struct request_kind {
    const struct thread *server; /* of the one that was drawn */
    const char *endpoint;        /* as in struct request */
    struct window durations;     /* the range that theirs are in */
    uint64_t weight_ns;          /* the sum of their durations */
};

/* Adds exactly kind->weight_ns. */
void path_profile_add(struct profile_tally *tally, const struct model_index *index,
                      const struct path_steps *steps, const struct request_kind *kind);
