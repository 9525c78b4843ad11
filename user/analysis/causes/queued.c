/* A request was ready, and the thread that was to serve it did other work. See requests/legs.h. */
#include "analysis/causes/cause.h"

const struct cause_rules queued_rules = {
    .name = "queued",
    .meaning = "other work was ahead of it",
};
