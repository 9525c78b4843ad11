/* Culprits of one name and service, such as a server's many backends, of which none stands out. */
#pragma once

#include "report/phrase.h"
#include "report/report.h"

#define LEAST_CROWD 3

/* A crowd, or one culprit on its own. */
struct crowd {
    const struct culprit_total *largest;
    uint64_t share_ns; /* of all members */
    uint64_t count;
};

struct crowds {
    VEC(struct crowd);
};

/* Largest first, from a finished report, into which they point. vec_fini frees them. */
struct crowds crowds_of(const struct cause_total *total);
/* ", and 40 like it"; nothing for one on its own. */
void phrase_crowd_rest(struct phrase *phrase, const struct crowd *crowd);
